"""A byte stream for httpx and httpx2, sync and async, over one source of chunks."""

import gc
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any, Protocol

from guard402.wire.runtime import run_sync

_COLLECTOR_WAIT_SECONDS = 0.25
_collector = threading.local()
gc.callbacks.append(lambda phase, _: setattr(_collector, "running", phase == "start"))


class Source(Protocol):
    def begin(self) -> None: ...
    async def next_chunk(self) -> bytes | None: ...
    async def close(self) -> None: ...


class _Relay:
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
        if not getattr(_collector, "running", False) or sys.is_finalizing():
            run_sync(self._source.close())
            return
        # The garbage collector closes an abandoned stream at any point, even inside a ledger
        # transaction, where this thread would wait for its own lock to record the delivery.
        closer = threading.Thread(target=run_sync, args=[self._source.close()])
        closer.start()
        closer.join(_COLLECTOR_WAIT_SECONDS)

    async def aclose(self) -> None:
        await self._source.close()


def relay(library: Any, source: Source) -> Any:
    return _relay_class(library)(source)


@cache
def _relay_class(library: Any) -> type:
    # Each library asserts that a stream derives from its own base classes.
    return type("Relay", (_Relay, library.SyncByteStream, library.AsyncByteStream), {})
