"""A wrapped client keeps its own settings. These tests use real sockets on loopback."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme

from guard402 import GuardError, PaymentRefused
from guard402.model import limits
from tests.shop import URL, challenge, encode


class Paywall(BaseHTTPRequestHandler):
    """Also serves as a proxy, which is sent the whole URL as its path."""

    def do_GET(self):
        paid = "PAYMENT-SIGNATURE" in self.headers
        self.send_response(200 if paid else 402)
        if "bare" not in self.path:
            self.send_header("PAYMENT-REQUIRED", encode(challenge()))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(self.path.encode() if paid else b"{")
            pause = 0.02 if "drip" in self.path else 60 if "stall" in self.path else None
            while pause and not paid and not self.server.closing.wait(pause):
                self.wfile.write(b" ")

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Paywall) as server:
        server.closing = threading.Event()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.closing.set()
            server.shutdown()


@pytest.mark.parametrize("through", ["argument", "environment"])
def test_a_proxy_is_kept_and_guarded(connect, guard, monkeypatch, through):
    with serving() as proxy, serving() as origin:
        if through == "environment":
            monkeypatch.setenv("HTTP_PROXY", proxy)
        caller = connect(guard, **({"proxy": proxy} if through == "argument" else {}))
        assert caller.get(f"{origin}/data").text == f"{origin}/data"
    assert len(guard.payments()) == 1


def test_a_custom_ca_is_kept(connect, guard):
    authority, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trust)
    with serving(server) as origin:
        assert connect(guard, verify=trust).get(f"{origin}/data").text == "/data"
        stranger = connect(guard)
        with pytest.raises(stranger.library.ConnectError):
            stranger.get(f"{origin}/data")


@pytest.mark.parametrize("body", ["drip", "stall"])
def test_a_slow_402_meets_the_deadline_even_with_no_timeout(connect, guard, monkeypatch, body):
    monkeypatch.setattr(limits, "CHALLENGE_READ_SECONDS", 0.2)
    caller = connect(guard, timeout=None)
    with serving() as origin:
        assert caller.get(f"{origin}/{body}").is_success
        with pytest.raises(PaymentRefused, match=r"deadline: 0\.2 s"):
            caller.get(f"{origin}/bare/{body}")


def test_wrapping_again_replaces_the_guard(make_guard, shop, tmp_path):
    first, second = make_guard(), make_guard(per_day=0, store=tmp_path / "other.db")
    client = httpx.Client(mounts={"https://": httpx.MockTransport(shop), "http://": None})
    assert second.wrap(first.wrap(client)) is client
    with pytest.raises(PaymentRefused):
        client.get(URL)
    assert first.wrap(client).get(URL).is_success


def test_closing_one_client_leaves_the_guard_open(guard, shop):
    for _ in range(2):
        with shop.client(guard) as client:
            client.get(URL)
    assert len(guard.payments()) == 2


def test_a_client_that_cannot_be_guarded_fails_loudly(guard):
    client = httpx.Client()
    del client._mounts
    for unfit in (client, object()):
        with pytest.raises(GuardError) as error:
            guard.wrap(unfit)
        assert error.value.code == "unsupported_client"
