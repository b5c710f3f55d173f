"""RPCs in front of the local chain, and payments that a seller holds but has not cashed."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.shop import URL

SECRET = "s3cretApiKey"
PAST_EXPIRY = 300 + 125  # the shop's validity, and the margin after it


class Relay(ThreadingHTTPServer):
    """Another URL for the chain.

    `override(call)` may give a call's answer, and `raw` a (status, headers, body) for all of them.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v2/{SECRET}?key={SECRET}"
        self.override = lambda call: None
        self.raw = None
        self.takes_batches = True
        self.calls, self.requests = [], []
        self._upstream = upstream

    def answer(self, request):
        if isinstance(request, list):
            # JSON-RPC allows any order.
            return list(map(self.answer, request))[::-1] if self.takes_batches else refusal()
        self.calls.append(request)
        return {"id": request["id"]} | (self.override(request) or self.forward(request))

    def forward(self, call):
        return {"result": self._upstream.rpc(call["method"], *call["params"])}

    def answer_to(self, method, answer):
        self.override = lambda call: answer if call["method"] == method else None

    def count(self, method):
        return sum(call["method"] == method for call in self.calls)

    def handle_error(self, request, client_address):
        pass  # A client that stops reading is part of these tests.


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers))
        status, headers, body = self.server.raw or (200, {}, None)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answer(request)).encode() if body is None else body)

    def log_message(self, *arguments):
        pass


def refusal():
    return {"error": {"code": -32005, "message": f"over the limit of the key {SECRET}"}}


@pytest.fixture
def relay(evm):
    with Relay(evm) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def two_rpcs(evm, relay):
    return {"base": [evm.rpc_url, relay.url]}


def send_unanswered(guard, shop, url=URL):
    """Leaves an exposed payment. Gives its id, and the header that the shop now holds."""
    shop.answers.append(httpx.Response(502))
    assert shop.client(guard).get(url).status_code == 502
    return guard.payments()[-1].id, shop.headers[-1]


def cash(evm, header):
    """With 10 confirmations."""
    transaction = evm.submit(header)
    evm.mine(9)
    return transaction


def outcome(status):
    return f"{status.status}/{status.reason}"
