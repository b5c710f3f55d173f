"""Sends requests to sellers, over pooled connections.

httpcore would not do. It reads no answer until the whole upload has gone, which stalls on a seller
that answers 402 first, and its pool looks at every connection for each request.
"""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import h11
import httpx
from anyio.abc import TaskGroup

from guard402.serving.gateway.dialing import Dialer
from guard402.serving.gateway.streams import BROKEN, Peer
from guard402.serving.gateway.targets import Origin, Target

_IDLE_SECONDS = 4.0  # Node and uvicorn close an idle connection after 5.


class Pool:
    """Idle connections, by origin. Those in use are as many as the agents' requests."""

    def __init__(self, dialer: Dialer, most_idle: int) -> None:
        self.dialer, self._most_idle = dialer, most_idle
        self._idle: dict[Origin, dict[Peer, float]] = {}  # each with its expiry, oldest first
        self._count = 0

    def take(self, origin: Origin) -> Peer | None:
        while idle := self._idle.get(origin):
            peer, expiry = idle.popitem()
            self._count -= 1
            if time.monotonic() < expiry and not peer.socket.has_input():
                return peer
            peer.socket.close()
        return None

    def give_back(self, origin: Origin, peer: Peer) -> None:
        # Bytes past the end of one answer must never be taken for the next agent's.
        if self._count < self._most_idle and peer.start_next_request() and not peer.unparsed:
            self._idle.setdefault(origin, {})[peer] = time.monotonic() + _IDLE_SECONDS
            self._count += 1
        else:
            peer.socket.close()

    def close_expired(self, now: float) -> None:
        for origin, idle in list(self._idle.items()):
            for peer in [peer for peer, expiry in idle.items() if expiry <= now]:
                peer.socket.close()
                del idle[peer]
                self._count -= 1
            if not idle:
                del self._idle[origin]


class Transport:
    """The httpx transport of one agent's request, which may be sent several times.

    Attributes:
        has_written: Whether any of the latest send may have left.
        may_repeat: Whether the next send is safe to make twice.
    """

    def __init__(self, pool: Pool, target: Target, tasks: TaskGroup) -> None:
        self._pool, self._target, self._tasks = pool, target, tasks
        self.has_written = self.may_repeat = False
        self._answers: list[_Content] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self.has_written = False
        if peer := self._pool.take(self._target.origin):
            try:
                return await self._exchange(peer, request)
            except httpx.RemoteProtocolError:
                # The seller may have closed the idle connection just as we took it.
                if not self.may_repeat:
                    raise
        return await self._exchange(await self._pool.dialer.open(self._target.origin), request)

    async def aclose(self) -> None:
        while self._answers:
            await self._answers.pop().aclose()

    async def _exchange(self, peer: Peer, request: httpx.Request) -> httpx.Response:
        content = _Content(self._pool, self._target.origin, peer, request)
        self._answers.append(content)
        try:
            with _as_httpx_errors():
                self.has_written = True
                await content.send(self._head(request), self._tasks)
                head = await content.next_event()
                while head.status_code < 200 and head.status_code != 101:
                    head = await content.next_event()
            if head.status_code == 407:  # The agent would take it for ours.
                raise httpx.ProxyError("the gateway's proxy answered 407")
        except BaseException:
            await content.aclose()
            raise
        extensions = {"reason_phrase": head.reason, "peer": peer}
        headers = head.headers.raw_items()
        return httpx.Response(
            head.status_code, headers=headers, stream=content, extensions=extensions
        )

    def _head(self, request: httpx.Request) -> h11.Request:
        origin, path, headers = self._target.origin, self._target.path, request.headers.raw
        if origin.scheme == "http" and (proxy := self._pool.dialer.proxy_for(origin)):
            path, headers = f"{origin}{path}", [*headers, *proxy.login]
        return h11.Request(method=request.method, target=path, headers=headers)


class _Content(httpx.AsyncByteStream):
    """An answer's body. Until it is closed, it has the connection, and any upload goes on."""

    def __init__(self, pool: Pool, origin: Origin, peer: Peer, request: httpx.Request) -> None:
        self._pool, self._origin, self._peer, self._request = pool, origin, peer, request
        self._upload: tuple[anyio.CancelScope, anyio.Event] | None = None
        self._is_sent = self._is_closed = False

    async def send(self, head: h11.Request, tasks: TaskGroup) -> None:
        if isinstance(self._request.stream, httpx.ByteStream):
            await self._peer.send(head, *map(h11.Data, self._request.stream), h11.EndOfMessage())
            self._is_sent = True
            return
        await self._peer.send(head)
        self._upload = anyio.CancelScope(), anyio.Event()
        tasks.start_soon(self._send_body, *self._upload)

    async def _send_body(self, scope: anyio.CancelScope, ended: anyio.Event) -> None:
        body: Any = self._request.stream
        try:
            with scope, suppress(*BROKEN):  # A seller that stops reading may still have answered.
                async for chunk in body:
                    await self._peer.send(h11.Data(chunk))
                await self._peer.send(h11.EndOfMessage())
                self._is_sent = True
        finally:
            ended.set()

    async def next_event(self) -> Any:
        return await self._peer.next_event(self._request.extensions["timeout"]["read"])

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while isinstance(event := await self.next_event(), h11.Data):
                yield bytes(event.data)

    async def aclose(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if self._upload:
            scope, ended = self._upload
            scope.cancel()
            with anyio.CancelScope(shield=True):
                await ended.wait()
        if self._is_sent:
            self._pool.give_back(self._origin, self._peer)
        else:
            self._peer.socket.close()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    """In our own words, since h11's would quote the seller, who may be quoting a payment."""
    try:
        yield
    except TimeoutError:
        raise httpx.ReadTimeout("it fell silent") from None
    except (*BROKEN, h11.RemoteProtocolError):
        raise httpx.RemoteProtocolError("it hung up, or its answer is not HTTP") from None
