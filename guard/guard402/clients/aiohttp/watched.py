"""Makes a response of aiohttp tell its Delivery how it is read.

aiohttp reads ahead into a buffer, so the end of a body on the wire says nothing of its caller.
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

from aiohttp import ClientResponse, StreamReader

from guard402.clients.http.delivery import Delivery
from guard402.clients.http.sessions import StandIn


def watch(response: ClientResponse, delivery: Delivery) -> None:
    # Until the body ends, its connection holds this callback, and so a response that is dropped.
    stream, on_eof = response.content, weakref.WeakMethod(response._response_eof)
    if on_eof() in stream._eof_callbacks:
        stream._eof_callbacks.remove(response._response_eof)
        stream.on_eof(partial(_call_if_alive, on_eof))
    vars(response)["_reading"] = _Reading(delivery)
    base: Any = type(response)
    response.__class__ = _subclass(base)


def _call_if_alive(method: "weakref.WeakMethod[Callable[[], None]]") -> None:
    if alive := method():
        alive()


class _Reading:
    def __init__(self, delivery: Delivery) -> None:
        self.delivery = delivery
        self.is_whole = False  # whether `ClientResponse.read` is at work
        self._was_cancelled = False

    async def read(self, read: Callable[[], Awaitable[Any]], *, is_all: bool = False) -> Any:
        delivery = self.delivery
        await delivery.note_asked()
        try:
            result = await read()
        except asyncio.IncompleteReadError as error:  # The body is whole, and only shorter.
            await delivery.note_read(error.partial, is_last=True)
            raise
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and not delivery.is_decided:
                self._was_cancelled = True
            await delivery.fail(error)
            raise
        if self._was_cancelled:
            # A stream outlives a read that timed out, and its caller has gone on with it.
            self._was_cancelled = delivery.is_decided = False
        chunk, has_more = result if isinstance(result, tuple) else (result, False)
        await delivery.note_read(chunk, is_last=is_all or not (chunk or has_more))
        return result

    def note_closed(self) -> None:
        if not self.is_whole:  # aiohttp closes a response whose `read` fails, and we hear why.
            self.delivery.note_closed_now()


@cache
def _subclass(base: Any) -> type:
    class ClientResponse(base):  # type: ignore[misc]
        @property
        def content(self) -> Any:
            # It is made anew each time. It must keep its response alive, and not in a cycle.
            stream = vars(self)["content"]
            return stream if self._reading.is_whole else _Stream(stream, _response=self)

        @content.setter
        def content(self: Any, stream: Any) -> None:
            self.__dict__["content"] = stream

        async def read(self) -> Any:
            self._reading.is_whole = True
            try:
                return await self._reading.read(partial(base.read, self), is_all=True)
            finally:
                self._reading.is_whole = False

        def release(self) -> Any:
            self._reading.note_closed()
            return base.release(self)

        def close(self) -> None:
            self._reading.note_closed()
            base.close(self)

        async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
            try:
                if not isinstance(error, GeneratorExit):  # Then `release` tells it.
                    await self._reading.delivery.note_closed(error)
            finally:
                await base.__aexit__(self, kind, error, traceback)

    return ClientResponse


class _Stream(StandIn):
    # Each of these reads through a method below.
    __aiter__, iter_any = StreamReader.__aiter__, StreamReader.iter_any
    iter_chunked, iter_chunks = StreamReader.iter_chunked, StreamReader.iter_chunks

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in ("readany", "readchunk", "readline", "readuntil"):
            return lambda *arguments, **options: self._read(partial(found, *arguments, **options))
        return found

    async def read(self, n: int = -1) -> Any:
        return await self._read(partial(self._real.read, n), is_all=n < 0) if n else b""

    async def readexactly(self, n: int) -> Any:
        return await self._read(partial(self._real.readexactly, n)) if n else b""

    def read_nowait(self, n: int = -1) -> Any:
        if chunk := self._real.read_nowait(n):
            self._response._reading.delivery.note_handed(chunk)
        return chunk

    async def _read(self, read: Callable[[], Awaitable[Any]], *, is_all: bool = False) -> Any:
        return await self._response._reading.read(read, is_all=is_all)
