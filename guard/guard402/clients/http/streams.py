"""Bodies that are read twice: an upload, and a response that is passed on."""

import gc
import sys
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

from guard402.io.body import Body
from guard402.io.runtime import HttpRuntime, run_sync
from guard402.model import limits

CHUNK_BYTES = 64 * limits.KIB

_COLLECTOR_WAIT_SECONDS = 0.25
_collector = threading.local()
gc.callbacks.append(lambda phase, _: setattr(_collector, "running", phase == "start"))


class Source(Protocol):
    def begin(self) -> None: ...
    async def next_chunk(self) -> bytes | None: ...
    async def close(self) -> None: ...


class Relay:
    """A source as an iterable of either kind. Each iteration begins it anew."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __iter__(self) -> Iterator[bytes]:
        self._source.begin()
        while (chunk := run_sync(self._source.next_chunk())) is not None:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._source.begin()
        while (chunk := await self._source.next_chunk()) is not None:
            yield chunk

    def close(self) -> None:
        run_closing(self._source.close())

    async def aclose(self) -> None:
        await self._source.close()


def run_closing(closing: Coroutine[Any, Any, None]) -> None:
    """`run_sync` for the close of a paid body, which writes its outcome."""
    if not getattr(_collector, "running", False) or sys.is_finalizing():
        run_sync(closing)
        return
    # The garbage collector closes an abandoned stream at any point, even inside a ledger
    # transaction, where this thread would wait for its own lock to record the delivery.
    closer = threading.Thread(target=run_sync, args=[closing])
    closer.start()
    closer.join(_COLLECTOR_WAIT_SECONDS)


class Upload:
    """A streamed request body, kept as it goes out so that it can go out again with a payment."""

    def __init__(self, runtime: HttpRuntime, stream: Any) -> None:
        self._runtime = runtime
        self._unread = runtime.chunks(stream)
        self._kept = SpooledTemporaryFile(limits.CHECKED_BODY_BYTES)  # noqa: SIM115
        self._error: Exception | None = None

    def begin(self) -> None:
        self._kept.seek(0)

    async def next_chunk(self) -> bytes | None:
        if kept := self._kept.read(CHUNK_BYTES):
            return kept
        if self._error:  # A generator that has raised looks finished, and a retry would buy a part.
            raise self._error
        try:
            chunk = await self._runtime.next_chunk(self._unread)
        except Exception as error:
            self._error = error
            raise
        self._kept.write(chunk or b"")
        return chunk

    async def finish(self) -> None:
        """Keeps the rest too, since the seller may have answered before it was all sent."""
        self._kept.seek(0, 2)
        while await self.next_chunk() is not None:
            pass

    def __iter__(self) -> Iterator[bytes]:
        self.begin()
        return iter(lambda: self._kept.read(CHUNK_BYTES), b"")

    async def close(self) -> None:
        """A transport is done with it, but the paid request may still need it."""

    def __del__(self) -> None:
        # A response can outlive the call and still be uploading, so nobody else can close it.
        self._kept.close()


class Replay:
    """A response body that was partly read, whole again."""

    def __init__(self, runtime: HttpRuntime, stream: Any, body: Body) -> None:
        self._runtime, self._stream, self._body = runtime, stream, body
        self._read = iter(body.raw)

    def begin(self) -> None:
        pass

    async def next_chunk(self) -> bytes | None:
        if (chunk := next(self._read, None)) is not None:
            return chunk
        if self._body.error is not None:
            raise self._body.error
        return await self._runtime.next_chunk(self._body.rest)

    async def close(self) -> None:
        await self._runtime.close(self._stream)
