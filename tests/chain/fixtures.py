"""RPCs in front of the local chain, and payments that a seller holds but has not cashed."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from guard402.chain import asking
from guard402.io import jsonrpc, rate_limits
from guard402.reports.reconcile import reading
from tests.shop import URL

SECRET = "s3cretApiKey"
PAST_EXPIRY = 300 + 125  # the shop's validity, and the margin after it


class Relay(ThreadingHTTPServer):
    """Another URL for the chain.

    `override(call)` may give a call's answer, and `raw` a (status, headers, body) for all of them.
    `raw` may also be a function of the request, which gives None to let it through.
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

    @contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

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
        raw = self.server.raw
        status, headers, body = (raw(request) if callable(raw) else raw) or (200, {}, None)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.answer(request)).encode() if body is None else body)

    def log_message(self, *arguments):
        pass


class Waits:
    """Stands in for `time` where RPCs are waited for. A sleep moves the clock on at once."""

    time = staticmethod(time.time)

    def __init__(self):
        self.total = 0

    def monotonic(self):
        return time.monotonic() + self.total

    def sleep(self, seconds):
        self.total += seconds


@pytest.fixture
def waits(monkeypatch):
    clock = Waits()
    for module in (asking, jsonrpc, rate_limits, reading):
        monkeypatch.setattr(module, "time", clock)
    return clock


class Allowance:
    """A relay's `raw` that serves ten calls of one method in 10 s, as Solana's public RPC does."""

    def __init__(self, waits, retry_after="10"):
        self._waits, self._served = waits, []
        self._headers = {"retry-after": retry_after} if retry_after else {}
        self.refused = 0

    def __call__(self, request):
        now = self._waits.monotonic()
        asked = [call["method"] for call in (request if isinstance(request, list) else [request])]
        recent = [method for at, method in self._served if at > now - 10] + asked
        if max(map(recent.count, asked)) > 10:
            self.refused += 1
            return 429, self._headers, b""
        self._served += [(now, method) for method in asked]
        return None


def refusal():
    return {"error": {"code": -32005, "message": f"over the limit of the key {SECRET}"}}


@pytest.fixture
def relay(evm):
    with Relay(evm).serving() as server:
        yield server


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
