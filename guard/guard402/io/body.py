"""Reads an untrusted response body within a size and a deadline."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from guard402.io.runtime import HttpRuntime

# A library decompresses each chunk in one go. It is fed a few bytes at a time, so that a
# compression bomb can be stopped at the size limit.
_INFLATE_STEP = 16
_CODINGS = {"gzip", "deflate", "br", "zstd"}


Errors = type[Exception] | tuple[type[Exception], ...]
# Takes a content coding and the pieces of a body. Raises ValueError if they are corrupt.
Inflate = Callable[[str, Iterator[bytes]], Iterable[bytes]]


@dataclass(slots=True)
class Body:
    """As much of a response's body as was read.

    The response is left open. `raw` holds the chunks that were read, and `rest` yields the others.
    """

    content: bytes = b""  # decoded; only the start of it, if there is a problem
    problem: Literal["too_large", "too_slow", "undecodable", "broken", None] = None
    error: Exception | None = None  # what the library raised, if it did
    raw: list[bytes] = field(default_factory=list)
    rest: Any = None

    @classmethod
    def from_memory(cls, content: bytes, max_bytes: int) -> Self:
        return cls(content[: max_bytes + 1], "too_large" if len(content) > max_bytes else None)


async def read_body(
    library: Any, runtime: HttpRuntime, response: Any, max_bytes: int, deadline: float
) -> Body:
    """Reads a body until it ends, passes `max_bytes` or misses the deadline.

    `library` is httpx or httpx2, and `deadline` is a `time.monotonic()` value. The deadline is
    tested between chunks, so the request's read timeout must bound each wait.
    """
    if response.is_stream_consumed:  # Mock and caching transports answer from memory.
        return Body.from_memory(response.content, max_bytes)
    errors = library.TransportError, library.TimeoutException
    body = await read_chunks(runtime, response.stream, max_bytes, deadline, *errors)
    decode(body, response.headers.get("content-encoding", ""), max_bytes, inflate_with(library))
    return body


async def read_chunks(
    runtime: HttpRuntime, stream: Any, max_bytes: int, deadline: float, broken: Errors, slow: Errors
) -> Body:
    """`read_body` for any library, less the `decode`. `slow` are the timeouts among `broken`."""
    body, size = Body(rest=runtime.chunks(stream)), 0
    try:
        while (chunk := await runtime.next_chunk(body.rest)) is not None:
            body.raw.append(chunk)
            size += len(chunk)
            if size > max_bytes or time.monotonic() > deadline:
                body.problem = "too_large" if size > max_bytes else "too_slow"
                break
    except broken as error:
        body.problem, body.error = "too_slow" if isinstance(error, slow) else "broken", error
    return body


def decode(body: Body, encoding: str, max_bytes: int, inflate: Inflate) -> None:
    raw = b"".join(body.raw)
    codings = [name for name in map(str.strip, encoding.lower().split(",")) if name in _CODINGS]
    if not codings:
        body.content = raw
        return
    if len(codings) > 1:  # Each layer of compression would multiply a bomb's size.
        body.problem = body.problem or "undecodable"
        return
    steps = (raw[at : at + _INFLATE_STEP] for at in range(0, len(raw), _INFLATE_STEP))
    content = bytearray()
    try:
        for part in inflate(codings[0], steps):
            content += part[: max_bytes + 1]
            if len(content) > max_bytes:
                body.problem = "too_large"
                break
    except ValueError:
        body.problem = body.problem or "undecodable"
    body.content = bytes(content)


def inflate_with(library: Any) -> Inflate:
    """`library` is httpx or httpx2."""

    def inflate(coding: str, steps: Iterator[bytes]) -> Iterator[bytes]:
        response = library.Response(200, headers={"content-encoding": coding}, content=steps)
        try:
            yield from response.iter_bytes()
        except library.DecodingError as error:
            raise ValueError from error

    return inflate
