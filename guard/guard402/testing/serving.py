"""The two ways to reach the sandbox seller: as a client's transport, and over loopback."""

import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, cast

import httpx

Responder = Callable[[httpx.Request], httpx.Response | None]  # None drops the connection

_SHUTDOWN_POLL_SECONDS = 0.01


class InProcess(httpx.BaseTransport, httpx.AsyncBaseTransport):
    def __init__(self, responder: Responder) -> None:
        self._responder = responder

    def handle_request(self, request: Any) -> Any:
        return self._respond(request, request.read(), _chunks)

    async def handle_async_request(self, request: Any) -> Any:
        return self._respond(request, await request.aread(), _async_chunks)

    def _respond(self, request: Any, body: bytes, chunks: Callable[[httpx.Response], Any]) -> Any:
        library = sys.modules[type(request).__module__.partition(".")[0]]  # httpx or httpx2
        url, headers = str(request.url), request.headers.raw
        response = self._responder(
            httpx.Request(request.method, url, headers=headers, content=body)
        )
        if response is None:
            raise library.RemoteProtocolError("Server disconnected without sending a response.")
        return library.Response(
            response.status_code, headers=response.headers.raw, content=chunks(response)
        )


def _chunks(response: httpx.Response) -> Iterator[bytes]:
    yield from cast(httpx.SyncByteStream, response.stream)


async def _async_chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    for chunk in _chunks(response):
        yield chunk


@contextmanager
def on_loopback(responder: Responder) -> Iterator[str]:
    with _Server(responder) as server:
        thread = threading.Thread(
            target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True
        )
        thread.start()
        try:
            yield server.url
        finally:
            server.shutdown()
            thread.join()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, responder: Responder) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.responder = responder
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    """Serves one request on each connection, so that no connection outlives the server."""

    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _exchange(self) -> None:
        self.close_connection = True
        url, headers = self.server.url + self.path, self.headers.items()
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        request = httpx.Request(self.command, url, headers=raw, content=b"".join(self._body()))
        if (response := self.server.responder(request)) is not None:
            with suppress(ConnectionError):  # The buyer may hang up at any time.
                self._send(response)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _exchange

    def _body(self) -> Iterator[bytes]:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _send(self, response: httpx.Response) -> None:
        self.send_response_only(response.status_code)
        for name, value in [*response.headers.multi_items(), ("Connection", "close")]:
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        chunked = "transfer-encoding" in response.headers
        for chunk in filter(None, _chunks(response)):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")
