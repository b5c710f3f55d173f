"""The bodies of aiohttp: an upload that can go out twice, and a response that is read ahead."""

import asyncio
from collections.abc import AsyncIterator
from types import SimpleNamespace
from typing import Any, Self

from aiohttp import BytesPayload, ClientRequest, Payload, StreamReader
from aiohttp.streams import AsyncStreamIterator

from guard402.clients.http.streams import CHUNK_BYTES, Upload
from guard402.io.runtime import ASYNC


def in_memory(request: ClientRequest) -> bytes:
    """The body of a request that has no upload."""
    return bytes(request._body._value) if request._body is not None else b""


def keep_upload(request: ClientRequest) -> "KeptPayload | None":
    """Gives a file, a multipart form or a generator a payload that can be written again."""
    if request._body is None or isinstance(request._body, BytesPayload):
        return None
    if not isinstance(request._body, KeptPayload):
        request._body = KeptPayload(request._body)
    return request._body


def is_kept(request: ClientRequest) -> bool:
    return isinstance(request._body, KeptPayload)


class KeptPayload(Payload):
    def __init__(self, payload: Payload) -> None:
        super().__init__(payload, headers=payload.headers, encoding=payload.encoding)
        self._size, self._chunks = payload.size, _Chunks(payload)
        self.upload = Upload(ASYNC, self._chunks)
        self._writers, self._is_needed = 0, True

    async def write(self, writer: Any) -> None:
        await self.write_with_length(writer, None)

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        self.upload.begin()
        self._writers += 1
        try:
            left = content_length
            while left != 0 and (chunk := await self.upload.next_chunk()) is not None:
                await writer.write(chunk := chunk[:left])
                left = left and left - len(chunk)
        finally:
            self._writers -= 1
            self._stop_if_unused()

    async def as_bytes(self, encoding: str = "utf-8", errors: str = "strict") -> bytes:
        await self.upload.finish()
        return b"".join(self.upload)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value.decode(encoding, errors))

    async def close(self) -> None:
        await self._value.close()

    def let_go(self) -> None:
        """The call is over, though the upload may go on beside its answer."""
        self._is_needed = False
        self._stop_if_unused()

    def _stop_if_unused(self) -> None:
        if not (self._is_needed or self._writers):
            self._chunks.stop()


class _Chunks:
    """Has a payload write in a task of its own, and yields what it writes.

    aiohttp cancels an upload when an early 402 has come, which would kill a generator midway.
    """

    def __init__(self, payload: Any) -> None:
        self._payload, self._is_wanted = payload, asyncio.Event()
        self._queue: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._task is None:
            self._task = asyncio.create_task(self._payload.write(self))
            self._task.add_done_callback(self._note_end)
        if self._queue.empty():
            self._is_wanted.set()
        if (chunk := await self._queue.get()) is not None:
            return chunk
        self._queue.put_nowait(None)  # Each later reader meets the same end, or the same error.
        self._task.result()
        raise StopAsyncIteration

    async def write(self, chunk: bytes, **options: Any) -> None:
        """This and `drain` are what a payload asks of its writer."""
        self._is_wanted.clear()
        self._queue.put_nowait(bytes(chunk))
        await self._is_wanted.wait()

    async def drain(self) -> None:
        pass

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def _note_end(self, task: "asyncio.Task[None]") -> None:
        self._queue.put_nowait(None)


def chunks_of(stream: StreamReader, timeout: float) -> AsyncIterator[bytes]:
    async def read() -> bytes:
        async with asyncio.timeout(timeout):
            return await stream.read(CHUNK_BYTES)

    return AsyncStreamIterator(read)


def put_back(stream: StreamReader, content: bytes) -> None:
    """`unread_data`, which is deprecated and warns."""
    if not content:
        return
    if stream._buffer_offset:
        stream._buffer[0], stream._buffer_offset = stream._buffer[0][stream._buffer_offset :], 0
    stream._buffer.appendleft(content)
    stream._size += len(content)
    stream._cursor -= len(content)


def stream_of(content: bytes) -> StreamReader:
    no_flow: Any = SimpleNamespace(_reading_paused=False, resume_reading=lambda **_: None)
    stream = StreamReader(no_flow, len(content) + CHUNK_BYTES, loop=asyncio.get_running_loop())
    stream.feed_data(content)
    stream.feed_eof()
    return stream
