"""A keep-alive seller that answers with any bytes at any pace, and notes all that reaches it."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.gateway.rig import PATIENCE
from tests.shop import challenge, encode


class Site:
    """A route is a function of the Visit. Any other path gives "free", and /paid sells "paid"."""

    def __init__(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])
        self.visits, self.payments, self.connections = [], [], 0
        self.released = threading.Event()
        self._routes = {}
        self.sell("/paid", lambda visit: visit.answer(b"paid"))

    def route(self, path, answer):
        self._routes[path] = answer
        return self.url + path

    def sell(self, path, answer, paywall_headers=(), **fields):
        """Asks for one cent, before it reads any body. It takes a payment any number of times."""

        def paywall(visit):
            if visit.payment:
                self.payments.append(visit.payment)
                return answer(visit)
            asked = encode(challenge(url=self.url + path, **fields))
            visit.answer(b"{}", 402, [("PAYMENT-REQUIRED", asked), *paywall_headers])
            return visit.body()

        return self.route(path, paywall)

    def wait(self):
        """For a route: until the test sets `released`."""
        self.released.wait(PATIENCE)

    @property
    def charges(self):
        """Each distinct nonce can be charged once."""
        return len({payload_of(each)["authorization"]["nonce"] for each in self.payments})


def payload_of(payment):
    return json.loads(base64.b64decode(payment))["payload"]


class Visit:
    """One request, and the means to answer it."""

    def __init__(self, handler):
        self.method, self.path, self.headers = handler.command, handler.path, handler.headers
        self.payment = self.headers.get("payment-signature")
        self.socket, self._handler = handler.connection, handler
        self.read, self.write = handler.rfile.read, handler.wfile.write

    def chunks(self):
        if "transfer-encoding" in self.headers:
            while size := int(self._handler.rfile.readline() or b"0", 16):
                yield self.read(size)
                self.read(2)
            self.read(2)
            return
        left = int(self.headers.get("content-length", 0))
        while left and (chunk := self.read(min(left, 65_536))):
            left -= len(chunk)
            yield chunk

    def body(self):
        return b"".join(self.chunks())

    def start(self, status=200, headers=()):
        lines = [f"HTTP/1.1 {status} Said", *(f"{name}: {value}" for name, value in headers)]
        self.write("\r\n".join([*lines, "", ""]).encode("latin-1"))

    def answer(self, body=b"", status=200, headers=()):
        self.start(status, [*headers, ("Content-Length", len(body))])
        self.write(b"" if self.method == "HEAD" else body)

    def start_stream(self, status=200, headers=(("Content-Type", "text/event-stream"),)):
        self.start(status, [*headers, ("Transfer-Encoding", "chunked")])

    def send_chunk(self, chunk):
        """An empty one ends the body."""
        self.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def hang_up(self):
        self._handler.close_connection = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.site.connections += 1
        with suppress(OSError):
            super().handle()

    def respond(self):
        site, visit = self.server.site, Visit(self)
        site.visits.append(visit)
        site._routes.get(self.path.partition("?")[0], _free)(visit)

    do_GET = do_HEAD = do_POST = do_PUT = do_TRACE = do_CONNECT = respond

    def handle_expect_100(self):
        return True

    def log_message(self, *_):
        pass


def _free(visit):
    visit.content = visit.body()
    visit.answer(b"free")


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


@contextmanager
def open_site(tls=None):
    with _Server(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site = server.site = Site(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.released.set()
            server.shutdown()
