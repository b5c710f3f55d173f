"""Makes a response tell its Delivery how it is read, which its byte stream cannot see."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from guard402.clients.httpx.delivery import StreamDelivery
from guard402.clients.httpx.streams import relay
from guard402.io.runtime import run_sync

if TYPE_CHECKING:
    from httpx import Response

_DELIVERY = "guard402.delivery"  # a key of a response's extensions


def watch(library: Any, response: "Response", delivery: StreamDelivery) -> None:
    """Until its fate is known, the response is of a subclass of its own class.

    Methods patched onto it would make a reference cycle, which would keep a dropped response, and
    so its purchase, in flight until the collector ran.
    """
    response.stream = relay(library, delivery)
    response.extensions[_DELIVERY] = delivery
    response.is_closed = False  # One that came from memory must be closed again, for us to hear.
    base: Any = type(response)
    response.__class__ = _subclass(base, library.DecodingError)


@cache
def _subclass(base: Any, decoding_error: type[Exception]) -> type:
    class Response(base):  # type: ignore[misc]
        @property
        def content(self) -> bytes:
            content: bytes = base.content.fget(self)  # It raises unless the body is in memory.
            self.extensions[_DELIVERY].note_handed(b"")
            return content

        def read(self) -> bytes:
            expect_whole_read(self)
            content: bytes = base.read(self)
            _close_at_end(self)
            return content

        async def aread(self) -> bytes:
            expect_whole_read(self)
            content: bytes = await base.aread(self)
            await _aclose_at_end(self)
            return content

        def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
            return _iter_bytes(self, base.iter_bytes(self, chunk_size), decoding_error)

        def aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
            return _AsyncChunks(self, base.aiter_bytes(self, chunk_size), decoding_error)

        def close(self) -> None:
            with _closing(self, base) as is_again:
                if is_again:
                    self.stream.close()
                base.close(self)

        async def aclose(self) -> None:
            with _closing(self, base) as is_again:
                await (self.stream.aclose() if is_again else base.aclose(self))

        def __reduce_ex__(self, protocol: Any) -> Any:
            return object.__new__, (base,), self.__getstate__()

    return Response


@contextmanager
def _closing(response: Any, base: type) -> Iterator[bool]:
    """Yields True for a redirect that a hook has read, whose stream httpx would not close again."""
    delivery: StreamDelivery = response.extensions[_DELIVERY]
    try:
        yield delivery.awaits_hop
    finally:
        if delivery.is_decided:
            response.__class__ = base


def expect_whole_read(response: Any) -> None:
    """Says that no part of the body is of use to the caller until all of it has come."""
    if _DELIVERY in response.extensions:
        response.extensions[_DELIVERY].is_read_as = "whole"


def _begin_decoding(response: Any) -> StreamDelivery:
    delivery: StreamDelivery = response.extensions[_DELIVERY]
    if delivery.is_read_as == "raw":
        delivery.is_read_as = "decoded"
    return delivery


def _close_at_end(response: Any) -> None:
    response.extensions[_DELIVERY].note_end()
    if hasattr(response.stream, "close"):  # A body in memory can be read either way.
        response.close()


async def _aclose_at_end(response: Any) -> None:
    response.extensions[_DELIVERY].note_end()
    if hasattr(response.stream, "aclose"):
        await response.aclose()


def _iter_bytes(response: Any, chunks: Any, decoding_error: type[Exception]) -> Iterator[bytes]:
    delivery = _begin_decoding(response)
    try:
        for chunk in chunks:
            delivery.note_handed(chunk)
            yield chunk
    except decoding_error:
        run_sync(delivery.note_corrupt())
        raise
    _close_at_end(response)


class _AsyncChunks(AsyncGenerator[bytes, None]):
    """`_iter_bytes` for async code.

    It is not a real generator. When a loop ends, asyncio closes all of those at once, and one that
    closes another then logs an error.
    """

    def __init__(self, response: Any, chunks: Any, decoding_error: type[Exception]) -> None:
        self._response, self._chunks, self._decoding_error = response, chunks, decoding_error

    async def asend(self, value: None) -> bytes:
        if self._chunks.ag_frame is None:  # It was closed or it failed, which is not a body's end.
            raise StopAsyncIteration
        delivery = _begin_decoding(self._response)
        try:
            chunk: bytes | None = await anext(self._chunks, None)
        except self._decoding_error:
            await delivery.note_corrupt()
            raise
        if chunk is None:
            await _aclose_at_end(self._response)
            raise StopAsyncIteration
        delivery.note_handed(chunk)
        return chunk

    async def athrow(self, *error: Any) -> bytes:
        chunk: bytes = await self._chunks.athrow(*error)
        return chunk

    async def aclose(self) -> None:
        await self._chunks.aclose()
