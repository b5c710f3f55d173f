"""Makes a response tell its Delivery how it is read, which its byte stream cannot see."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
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
            return _aiter_bytes(self, base.aiter_bytes(self, chunk_size), decoding_error)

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


async def _aiter_bytes(
    response: Any, chunks: Any, decoding_error: type[Exception]
) -> AsyncIterator[bytes]:
    delivery = _begin_decoding(response)
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                delivery.note_handed(chunk)
                yield chunk
    except decoding_error:
        await delivery.note_corrupt()
        raise
    await _aclose_at_end(response)
