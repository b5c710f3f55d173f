"""Gateways for tests: on a thread of this process, or as a real `guard402 serve`."""

import ssl
from contextlib import ExitStack
from functools import partial

import pytest


@pytest.fixture
def make_gateway(make_guard):
    """make_gateway(guard=None, **options): a Gateway. Unless told otherwise it allows loopback."""
    from tests.gateway.rig import gateway_on_a_thread

    with ExitStack() as stack:
        yield lambda guard=None, **options: stack.enter_context(
            gateway_on_a_thread(guard or make_guard(), **{"allow_private": True} | options)
        )


@pytest.fixture
def gateway(make_gateway):
    return make_gateway()


@pytest.fixture
def start_serve():
    """start_serve(*flags, **environment): a Gateway with a `process`, on GUARD402_HOME's config."""
    from tests.gateway.rig import serve_process

    with ExitStack() as stack:
        yield lambda *flags, **environment: stack.enter_context(serve_process(flags, environment))


@pytest.fixture
def serve(start_serve, make_guard, store, home):
    """serve(*flags, key=, private=True): `start_serve` with a key, on the test's own store."""
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'store = "{store}"\n')

    def start(*flags, key="42" * 32, private=True):
        gateway = start_serve(*flags, *["--allow-private"] * private, GUARD402_EVM_KEY=key)
        gateway.guard = make_guard()
        return gateway

    return start


@pytest.fixture(scope="session")
def _seller_ca(tmp_path_factory):
    import trustme

    authority, file = trustme.CA(), tmp_path_factory.mktemp("roots") / "sellers.pem"
    authority.cert_pem.write_to_path(file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "shop.test", "other.test").configure_cert(context)
    return file, context


@pytest.fixture
def seller_tls(_seller_ca, monkeypatch):
    """A context for sellers, which a gateway trusts if it starts later."""
    monkeypatch.setenv("SSL_CERT_FILE", str(_seller_ca[0]))
    return _seller_ca[1]


@pytest.fixture(params=["prefix", "proxy", "connect"])
def way_in(request, seller_tls, make_gateway):
    """(a Gateway, a Site, a function that makes a client), for each of the three ways in."""
    from tests.gateway.site import open_site

    way = request.param
    with open_site(None if way == "proxy" else seller_tls) as site:
        gateway = make_gateway()
        yield gateway, site, partial(gateway.client, "prefix" if way == "prefix" else "proxy")


@pytest.fixture
def plain_site():
    from tests.gateway.site import open_site

    with open_site() as site:
        yield site


@pytest.fixture
def tls_site(seller_tls):
    """Ask for it before a gateway, which then trusts it."""
    from tests.gateway.site import open_site

    with open_site(seller_tls) as site:
        yield site
