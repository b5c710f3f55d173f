"""Makes a response tell its Delivery how it is read, which its byte stream cannot see."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from functools import cache
from typing import TYPE_CHECKING, Any

from guard402.clients.httpx.delivery import Delivery
from guard402.clients.httpx.streams import relay
from guard402.io.runtime import run_sync

if TYPE_CHECKING:
    from httpx import Response

_DELIVERY = "guard402.delivery"  # a key of a response's extensions


def watch(library: Any, response: "Response", delivery: Delivery) -> None:
    """Until it is closed, the response is of a subclass of its own class.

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
            self.extensions[_DELIVERY].note_decoded(b"")
            return content

        def read(self) -> bytes:
            delivery = _begin_whole_read(self)
            content: bytes = base.read(self)
            delivery.note_end()
            self.close()
            return content

        async def aread(self) -> bytes:
            delivery = _begin_whole_read(self)
            content: bytes = await base.aread(self)
            delivery.note_end()
            await self.aclose()
            return content

        def iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
            return _iter_bytes(self, base.iter_bytes(self, chunk_size), decoding_error)

        def aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
            return _aiter_bytes(self, base.aiter_bytes(self, chunk_size), decoding_error)

        def close(self) -> None:
            self.__class__ = base
            self.close()

        async def aclose(self) -> None:
            self.__class__ = base
            await self.aclose()

    return Response


def _begin_whole_read(response: Any) -> Delivery:
    delivery: Delivery = response.extensions[_DELIVERY]
    delivery.reads_whole = True
    return delivery


def _iter_bytes(response: Any, chunks: Any, decoding_error: type[Exception]) -> Iterator[bytes]:
    delivery: Delivery = response.extensions[_DELIVERY]
    try:
        for chunk in chunks:
            delivery.note_decoded(chunk)
            yield chunk
    except decoding_error:
        run_sync(delivery.note_corrupt())
        raise
    delivery.note_end()
    response.close()


async def _aiter_bytes(
    response: Any, chunks: Any, decoding_error: type[Exception]
) -> AsyncIterator[bytes]:
    delivery: Delivery = response.extensions[_DELIVERY]
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                delivery.note_decoded(chunk)
                yield chunk
    except decoding_error:
        await delivery.note_corrupt()
        raise
    delivery.note_end()
    await response.aclose()
