"""One request from an agent: its head, its body, our answer, and the watch for a hang-up."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NoReturn, Self
from urllib.parse import quote_from_bytes

import anyio
import h11
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from guard402.model import limits
from guard402.serving.gateway.refusal import Refusal, bad_request
from guard402.serving.gateway.streams import BROKEN, Headers, Peer, receive

log = logging.getLogger("guard402")

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
_CHALLENGES = {
    401: (b"WWW-Authenticate", b'Bearer realm="guard402"'),
    407: (b"Proxy-Authenticate", b'Basic realm="guard402"'),
}
_PIPELINED_BYTES = limits.MIB


async def read_head(peer: Peer) -> h11.Request | None:
    """None if the agent closes the connection, or leaves it idle. Raises Refusal."""
    if not peer.unparsed:
        with anyio.move_on_after(limits.GATEWAY_IDLE_SECONDS):
            peer.http.receive_data(await receive(peer.stream))
        if not peer.unparsed:
            return None
    try:
        with anyio.fail_after(limits.GATEWAY_HEAD_SECONDS):
            await _escape_request_line(peer)
            head: h11.Request = await peer.next_event(None)
    except TimeoutError:
        message = f"The request's headers took over {limits.GATEWAY_HEAD_SECONDS:g} s to come."
        raise Refusal(408, "request_timeout", message) from None
    except h11.RemoteProtocolError as error:
        # h11's own words may quote a header, and so a token.
        unreadable = bad_request("The request is not HTTP/1.1.", "The gateway's URL is http://.")
        raise (_too_large() if error.error_status_hint == 431 else unreadable) from None
    lines = (len(name) + len(value) + 4 for name, value in head.headers)
    if len(head.target) + sum(lines) > limits.GATEWAY_HEAD_BYTES:
        raise _too_large()
    if {b"content-length", b"transfer-encoding"} <= {name for name, _ in head.headers}:
        raise bad_request("The request has both Content-Length and Transfer-Encoding.")
    return head


async def _escape_request_line(peer: Peer) -> None:
    """curl sends "?q=café" as raw UTF-8. Most servers take that, and h11 does not."""
    if not peer.unparsed[:1].isalpha():
        return  # Such as a TLS handshake, which h11 refuses without waiting for more.
    while b"\n" not in (start := peer.unparsed):
        if len(start) > limits.GATEWAY_HEAD_BYTES or not (more := await receive(peer.stream)):
            return
        peer.http.receive_data(more)
    line, end, rest = start.partition(b"\n")
    if not line.isascii():
        escaped = quote_from_bytes(line, safe=bytes(range(128))).encode()
        peer.http = h11.Connection(h11.SERVER, limits.GATEWAY_HEAD_BYTES)
        peer.http.receive_data(escaped + end + rest)


def _too_large() -> Refusal:
    size = limits.GATEWAY_HEAD_BYTES // limits.KIB
    return Refusal(431, "request_too_large", f"The request's URL and headers are over {size} KiB.")


async def refuse(peer: Peer, refusal: Refusal, *, has_body: bool = True) -> None:
    """Answers with the refusal, as the connection's last answer, unless another has begun."""
    if peer.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        return
    body = json.dumps({"error": {"code": refusal.code, "message": str(refusal)}}).encode()
    headers = [*_framing(body), (b"Connection", b"close")]
    if refusal.status in _CHALLENGES:
        headers.append(_CHALLENGES[refusal.status])
    head = h11.Response(
        status_code=refusal.status, headers=headers, reason=_PHRASES[refusal.status]
    )
    with suppress(*BROKEN):
        await peer.send(head, h11.Data(body if has_body else b""))


def _framing(json_body: bytes) -> Headers:
    return [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(json_body))]


class Incoming:
    """Iterate over it for the body. Answer with `start`, any `write`, and `finish`.

    If the agent hangs up, or its body is malformed, the handler is cancelled.

    Attributes:
        headers: As they were spelt, in order.
        length: The body's size, or None if it is chunked.
        is_answered: Whether the whole answer was written before any hang-up.
        is_cut_off: Whether the agent left, or broke its request off, before that.
        tasks: For work that must end with the request.
    """

    tasks: TaskGroup

    def __init__(self, peer: Peer, head: h11.Request) -> None:
        self.peer, self.method, self.target = peer, head.method.decode(), head.target.decode()
        self.headers: Headers = head.headers.raw_items()
        self._values = dict(reversed(list(head.headers)))
        is_chunked = b"transfer-encoding" in self._values
        self.length = None if is_chunked else int(self._values.get(b"content-length", 0))
        self.is_answered = self.is_cut_off = False
        self._unwritten: int | None = None  # of the answer's body, if its size is known
        self._refusal: Refusal | None = None
        self._watch: anyio.CancelScope | None = None

    def header(self, name: str) -> str | None:
        """The first value under a lower-case name."""
        value = self._values.get(name.encode())
        return None if value is None else value.decode(errors="replace")

    async def handle(self, handler: Callable[[Self], Awaitable[None]]) -> Refusal | None:
        """Runs the handler. Gives the refusal that the agent is owed, if any."""
        async with anyio.create_task_group() as self.tasks:
            try:
                if self.length == 0:
                    await self.read()
                await handler(self)
            except Refusal as refusal:
                self._refusal = refusal
            except Exception:  # One request's fault must not stop the others.
                log.exception("The gateway failed on a request.")
                self._refusal = Refusal(500, "gateway_error", "The gateway failed. See its log.")
            self.tasks.cancel_scope.cancel()
        return self._refusal

    async def read(self) -> bytes | None:
        """The next part of the body, or None at its end. A cancellation loses none of it."""
        if self.peer.http.their_state is not h11.SEND_BODY:
            return None
        try:
            if self.length != 0 and self.peer.http.they_are_waiting_for_100_continue:
                go_on = h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue")
                await self.peer.send(go_on)
            event = await self.peer.next_event(limits.GATEWAY_SILENCE_SECONDS)
        except TimeoutError:
            await self._cut_off(Refusal(408, "request_timeout", "The request's body stopped."))
        except h11.RemoteProtocolError:
            await self._cut_off(bad_request("The request's body is cut short, or badly chunked."))
        except BROKEN:
            await self._cut_off()
        if isinstance(event, h11.Data):
            return bytes(event.data)
        if self.method != "CONNECT":
            self._watch = anyio.CancelScope()
            self.tasks.start_soon(self._watch_for_hang_up, self._watch)
        return None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        # Not a generator, which would end for good, and so cut the body, if a read were cancelled.
        if (chunk := await self.read()) is None:
            raise StopAsyncIteration
        return chunk

    async def start(self, status: int, headers: Headers, reason: bytes | None = None) -> None:
        reason = _PHRASES.get(status, b"") if reason is None else reason
        if self.length != 0 and self.peer.http.their_state is h11.SEND_BODY:
            headers = [*headers, (b"Connection", b"close")]  # Its body may never be read.
        head = h11.Response(status_code=status, headers=headers, reason=reason)
        sizes = (int(value) for name, value in head.headers if name == b"content-length")
        has_none = self.method == "HEAD" or status in (204, 304)
        self._unwritten = 0 if has_none else next(sizes, None)
        await self._send(head, is_last=self._unwritten == 0)

    async def write(self, chunk: bytes) -> None:
        if chunk and not self.is_answered:
            if self._unwritten is not None:
                self._unwritten -= len(chunk)
            await self._send(h11.Data(chunk), is_last=self._unwritten == 0)

    async def finish(self) -> None:
        if not self.is_answered:
            await self._send(is_last=True)

    async def answer_json(self, status: int, document: Any) -> None:
        body = json.dumps(document).encode()
        await self.start(status, _framing(body))
        await self.write(body)

    async def switch(self, headers: Headers) -> None:
        """Accepts a CONNECT or an upgrade. `peer.stream` is then the caller's to use."""
        while await self.read() is not None:
            pass
        if self.method == "CONNECT":
            await self._send(h11.Response(status_code=200, headers=headers, reason=b"OK"))
        else:
            reason = _PHRASES[101]
            await self._send(
                h11.InformationalResponse(status_code=101, headers=headers, reason=reason)
            )
        self.is_answered = True

    async def stop_watching(self) -> None:
        """After an upgrade, so that somebody else can read the connection."""
        while self._watch is not None:
            self._watch.cancel()
            await checkpoint()

    async def _send(self, *events: h11.Event, is_last: bool = False) -> None:
        # A write to a closed peer succeeds, so the watch first reads whatever has come.
        while self._watch is not None and self.peer.socket.has_input():
            await checkpoint()
        if self.is_cut_off:
            await self._cut_off()
        try:
            await self.peer.send(*events, *([h11.EndOfMessage()] if is_last else []))
        except BROKEN:
            await self._cut_off()
        self.is_answered = is_last

    async def _watch_for_hang_up(self, watch: anyio.CancelScope) -> None:
        room = _PIPELINED_BYTES
        with watch, suppress(*BROKEN):
            while room > 0 and (data := await receive(self.peer.stream)):
                self.peer.http.receive_data(data)  # the agent's next request
                room -= len(data)
        self._watch = None
        if not (watch.cancel_called or self.is_answered):
            await self._cut_off()

    async def _cut_off(self, refusal: Refusal | None = None) -> NoReturn:
        self.is_cut_off, self._refusal = True, self._refusal or refusal
        self.tasks.cancel_scope.cancel()
        await checkpoint()
        raise AssertionError("A request's reads and writes are never shielded.")
