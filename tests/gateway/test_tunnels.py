"""CONNECT: which hosts are decrypted, and the gateway's own way out through a proxy."""

import base64
import socket
import ssl
import threading
from contextlib import suppress

import httpx
import pytest

from guard402 import InputError
from guard402.facade.roster import revoke_token
from tests.gateway.rig import code_of, read_answer, read_until
from tests.gateway.site import open_site


@pytest.fixture(autouse=True)
def _names_lead_to_our_own_sites(monkeypatch):
    monkeypatch.setattr("guard402.io.destinations.system_resolver", lambda _: ["127.0.0.1"])


def issuer_of(answer):
    certificate = answer.extensions["network_stream"].get_extra_info("ssl_object").getpeercert()
    return str(certificate["issuer"])


@pytest.mark.parametrize(
    ("policy", "agent", "options", "is_read"),
    [
        ({}, {}, {}, True),
        ({}, {}, {"tunnel": ["127.0.0.1"]}, False),
        ({}, {}, {"tunnel": ["*.example.com"]}, True),
        ({"allow_hosts": "shop.test"}, {}, {}, False),
        ({"allow_hosts": "127.0.0.1/paid"}, {}, {}, True),
        ({"deny_hosts": "127.0.0.1"}, {}, {}, False),
        ({"deny_hosts": "127.0.0.1/admin"}, {}, {}, True),
        ({}, {"allow_hosts": "shop.test"}, {}, False),
    ],
)
def test_only_a_host_that_can_be_paid_is_decrypted(
    tls_site, make_gateway, make_guard, policy, agent, options, is_read
):
    gateway = make_gateway(make_guard(**policy), **options)
    client = gateway.client("proxy", gateway.add_agent("a", **agent))
    answer = client.get(f"{tls_site.url}/paid")
    assert ("guard402" in issuer_of(answer), answer.status_code) == (
        is_read,
        200 if is_read else 402,
    )


def test_an_unread_tunnel_closes_when_its_token_is_revoked(plain_site, make_gateway):
    gateway = make_gateway(tunnel=["127.0.0.1"])
    ours, _ = gateway.tunnel(f"127.0.0.1:{plain_site.port}")
    theirs, _ = gateway.tunnel(f"127.0.0.1:{plain_site.port}", gateway.add_agent("other"))
    revoke_token(gateway.guard.agent("scout"))
    assert ours.recv(1) == b""
    theirs.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
    theirs.shutdown(socket.SHUT_WR)  # Half a close leaves the other half open.
    assert read_answer(theirs) == (200, b"free")


def test_plain_http_in_a_tunnel_is_paid_for(gateway, plain_site):
    connection, _ = gateway.tunnel(host := f"127.0.0.1:{plain_site.port}")
    connection.sendall(f"GET /paid HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    assert read_answer(connection) == (200, b"paid")


def test_another_protocol_in_a_tunnel_is_only_carried(gateway):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection, _ = gateway.tunnel(f"127.0.0.1:{server.getsockname()[1]}")
        connection.sendall(b"SSH-2.0-test\r\n")
        with server.accept()[0] as accepted:
            assert read_until(accepted, b"\n") == b"SSH-2.0-test\r\n"


@pytest.mark.parametrize(
    ("protocols", "is_read"),
    [(["h2"], False), (["grpc-exp", "h2"], False), (["h2", "http/1.1"], True), ([], True)],
)
def test_a_client_that_speaks_only_http_2_is_not_decrypted(tls_site, gateway, protocols, is_read):
    connection, _ = gateway.tunnel(f"127.0.0.1:{tls_site.port}")
    gateway.trust.set_alpn_protocols(protocols)
    with gateway.trust.wrap_socket(connection, server_hostname="127.0.0.1") as secure:
        assert ("guard402" in str(secure.getpeercert()["issuer"])) == is_read


def test_another_spelling_of_a_tunnelled_host_is_not_decrypted(tls_site, make_gateway):
    gateway = make_gateway(tunnel=["Shop.test"])
    connection, _ = gateway.tunnel(f"SHOP.test.:{tls_site.port}")
    with gateway.trust.wrap_socket(connection, server_hostname="shop.test") as secure:
        assert "trustme" in str(secure.getpeercert()["issuer"])


@pytest.mark.parametrize(
    "head",
    [
        "GET /paid HTTP/1.1\r\nHost: other.test:{port}",
        "GET /paid HTTP/1.1\r\nHost: 127.0.0.1",
        "GET https://other.test:{port}/paid HTTP/1.1\r\nHost: 127.0.0.1:{port}",
    ],
)
def test_a_request_cannot_name_another_host_than_its_tunnel(tls_site, gateway, head):
    connection, _ = gateway.tunnel(f"127.0.0.1:{tls_site.port}")
    with gateway.trust.wrap_socket(connection, server_hostname="127.0.0.1") as secure:
        secure.sendall(f"{head}\r\n\r\n".format(port=tls_site.port).encode())
        assert (read_answer(secure)[0], tls_site.visits) == (421, [])


def test_an_agent_that_does_not_trust_the_ca_harms_nobody(tls_site, gateway, caplog):
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        gateway.client("proxy", verify=ssl.create_default_context()).get(tls_site.url)
    assert (gateway.client("proxy").get(tls_site.url).text, caplog.text) == ("free", "")


@pytest.mark.parametrize("way", ["prefix", "proxy"])
def test_a_seller_whose_certificate_is_not_trusted_gets_nothing(
    tls_site, make_gateway, monkeypatch, way
):
    monkeypatch.delenv("SSL_CERT_FILE")
    answer = make_gateway().client(way).get(f"{tls_site.url}/paid")
    assert (code_of(answer), tls_site.visits) == ((502, "unreachable"), [])
    assert "certificate is not trusted" in answer.text


def test_a_certificate_for_another_name_is_not_trusted(tls_site, gateway):
    client = gateway.client()
    assert client.get(f"https://shop.test:{tls_site.port}").text == "free"
    assert client.get(f"https://third.test:{tls_site.port}").status_code == 502


@pytest.fixture
def outer_proxy(tls_site, monkeypatch):
    """The machine's proxy. It alone knows shop.test, which is `tls_site`."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65_536):
                sink.sendall(data)

    def tunnel(visit):
        with socket.create_connection(("127.0.0.1", tls_site.port)) as seller:
            visit.start(200)
            threading.Thread(target=copy, args=(seller, visit.socket), daemon=True).start()
            copy(visit.socket, seller)

    def unknown(host):
        raise OSError("no such name")

    monkeypatch.setattr("guard402.io.destinations.system_resolver", unknown)
    with open_site() as proxy:
        proxy.route("shop.test:443", tunnel)
        proxy.route("other.test:443", lambda visit: visit.answer(status=403))
        for name in ("HTTPS_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy.url.replace("//", "//me:p%40ss@"))
        yield proxy


@pytest.mark.parametrize(("way", "tunnel"), [("prefix", []), ("proxy", []), ("proxy", ["*.test"])])
def test_https_goes_out_through_the_machines_proxy(
    outer_proxy, tls_site, make_gateway, way, tunnel
):
    client = make_gateway(allow_private=False, tunnel=tunnel).client(way)
    assert client.get("https://shop.test/").text == "free"
    [visit] = outer_proxy.visits
    assert visit.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "proxy-authorization" not in tls_site.visits[0].headers


def test_plain_http_goes_to_the_machines_proxy_with_its_whole_url(outer_proxy, make_gateway):
    gateway = make_gateway()
    assert gateway.client("proxy").get("http://shop.test/a?b").text == "free"
    assert outer_proxy.visits[0].path == "http://shop.test/a?b"
    assert "proxy answered 403" in gateway.client().get("https://other.test/").text


def test_the_machines_proxy_is_no_way_to_a_private_address(outer_proxy, tls_site, make_gateway):
    answer = make_gateway(allow_private=False).client().get(tls_site.url)
    assert (code_of(answer), outer_proxy.visits) == ((403, "ssrf_blocked"), [])


def test_no_proxy_is_obeyed(outer_proxy, tls_site, make_gateway, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.1")
    assert (make_gateway().client().get(tls_site.url).text, outer_proxy.visits) == ("free", [])


def test_a_proxy_that_was_set_for_agents_is_ignored(plain_site, make_gateway, monkeypatch):
    with open_site() as other_gateway:
        monkeypatch.setenv("HTTP_PROXY", other_gateway.url.replace("//", "//agent:g402_00@"))
        assert make_gateway().client().get(plain_site.url).text == "free"
        assert other_gateway.visits == []


def test_settings_that_cannot_work_stop_it_at_the_start(make_gateway, monkeypatch, plain_site):
    with pytest.raises(InputError, match="shows no path"):
        make_gateway(tunnel=["shop.test/search"])
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:secret@127.0.0.1:{plain_site.port}")
    with pytest.raises(InputError, match="must be an http or https URL") as error:
        make_gateway()
    assert "secret" not in str(error.value)
