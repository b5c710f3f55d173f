"""Loopback servers that answer from a table, or with any bytes at any pace."""

import json
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.shop import challenge, encode


class Stall:
    """`routes[path]` is (status, headers, body), or a function of the handler that returns one.

    A function that writes to the socket itself returns None. Any other path asks for 1 cent.
    """

    def __init__(self, url):
        self.url, self.routes, self.requests = url, {}, []

    def sell(self, path, *options, **fields):
        document = challenge(*options, **{"url": self.url + path} | fields)
        self.routes[path] = 402, {"PAYMENT-REQUIRED": encode(document)}, b"{}"
        return self.url + path

    def answer(self, path, status, body=b"", **headers):
        self.routes[path] = status, {k.replace("_", "-"): v for k, v in headers.items()}, body
        return self.url + path


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        stall, path = self.server.stall, self.path.partition("?")[0]
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        stall.requests.append(self)
        if path not in stall.routes:
            stall.sell(path)
        with suppress(ConnectionError):
            route = stall.routes[path]
            if answer := route(self) if callable(route) else route:
                self._send(*answer)

    def _send(self, status, headers, body):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"content-length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_OPTIONS = do_POST = respond

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def open_stall(tls=None):
    with ExitStack() as stack:
        server = stack.enter_context(_Server(("127.0.0.1", 0), _Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.stall = Stall(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        yield server.stall


@pytest.fixture
def stall():
    with open_stall() as stall:
        yield stall


@pytest.fixture
def no_network(monkeypatch):
    """For tests that name public or private hosts: nothing may be resolved or connected to."""

    def forbidden(*arguments, **_):
        pytest.fail(f"the network was used: {arguments}")

    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, name, forbidden)
    monkeypatch.setattr("guard402.io.destinations.system_resolver", lambda host: [])
