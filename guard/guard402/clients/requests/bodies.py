"""The bodies of requests: an upload as chunks, and a response that is read ahead of its caller."""

import io
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from requests import Response
from urllib3 import HTTPResponse
from urllib3.exceptions import DecodeError, HTTPError, ReadTimeoutError

from guard402.clients.http.adapter import wait_for_chunk
from guard402.clients.http.streams import CHUNK_BYTES, Relay, Replay
from guard402.io.body import Body, decode, read_chunks
from guard402.io.runtime import SYNC
from guard402.model import limits


def in_memory(body: Any) -> bytes | None:
    """A request's body. None if it is a file or an iterable."""
    if isinstance(body, str | None):
        return (body or "").encode()
    if isinstance(body, bytes):
        return body
    with suppress(TypeError):  # urllib3 sends any other buffer, such as an array, as its bytes.
        return None if hasattr(body, "read") else bytes(memoryview(body))
    return None


def chunks_of(body: Any) -> Iterator[bytes]:
    """A streamed request body, as urllib3 would read it."""
    chunks = iter(lambda: body.read(CHUNK_BYTES) or None, None) if hasattr(body, "read") else body
    for chunk in chunks:
        yield chunk.encode() if isinstance(chunk, str) else bytes(chunk)


def is_read(response: Any) -> bool:
    return response._content is not False or response.raw is None


async def read_ahead(response: Response, max_bytes: int, patience: float | None) -> Body:
    """`HttpAdapter._read_body`. `put_back` undoes it."""
    if is_read(response):
        return Body.from_memory(response.content or b"", max_bytes)
    raw, connection = response.raw, _socket_of(response.raw)
    read, encoding = raw.read, ""
    if isinstance(raw, HTTPResponse):  # requests inflates no other kind.
        # `read` waits for a whole chunk, so a body that drips would outlast the deadline.
        read = partial(raw.read1 if connection else raw.read, decode_content=False)
        encoding = raw.headers.get("content-encoding", "")
    timeout = connection.gettimeout() if connection else None
    if connection:
        connection.settimeout(wait_for_chunk(timeout, patience))
    chunks = iter(lambda: read(CHUNK_BYTES) or None, None)
    deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
    body = await read_chunks(SYNC, chunks, max_bytes, deadline, HTTPError, ReadTimeoutError)
    if connection := _socket_of(raw):  # Once it is back in the pool, it is no longer ours.
        connection.settimeout(timeout)
    decode(body, encoding, max_bytes, _inflate)
    return body


def put_back(response: Response, body: Body) -> None:
    if is_read(response):
        return
    raw = response.raw

    def close() -> None:
        raw.close()
        getattr(raw, "release_conn", lambda: None)()

    response.raw = _File(iter(Relay(Replay(SYNC, raw, body))), close)
    if isinstance(raw, HTTPResponse):
        response.raw = HTTPResponse(
            response.raw,
            raw.headers,
            raw.status,
            version=raw.version,
            reason=raw.reason,
            preload_content=False,
            decode_content=raw.decode_content,
            original_response=raw._original_response,
            retries=raw.retries,
            enforce_content_length=False,  # The first one does.
        )


def _socket_of(raw: Any) -> socket.socket | None:
    """The socket that an unfinished body comes from. Its connection may have let go of it."""
    for name in ("_fp", "fp", "raw", "_sock"):
        raw = getattr(raw, name, None)
    return raw if hasattr(raw, "gettimeout") else None


def _inflate(coding: str, steps: Iterator[bytes]) -> Iterator[bytes]:
    """By urllib3, since it chose the codings that the request accepts."""
    file: Any = _File(steps, lambda: None)
    try:
        yield from HTTPResponse(file, {"content-encoding": coding}, preload_content=False).stream()
    except DecodeError as error:
        raise ValueError from error


class _File(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], close: Callable[[], None]) -> None:
        self._chunks, self._close, self._unread = chunks, close, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size

    def read1(self, size: int = CHUNK_BYTES) -> bytes | None:
        return self.read(size)

    def close(self) -> None:
        super().close()
        self._close()
