"""Reads an untrusted response body within a size and a deadline."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from guard402.io.runtime import HttpRuntime

# httpx decompresses each chunk in one go. It is fed a few bytes at a time, so that a compression
# bomb can be stopped at the size limit.
_INFLATE_STEP = 16
_CODINGS = {"gzip", "deflate", "br", "zstd"}


@dataclass(slots=True)
class Body:
    """As much of a response's body as was read.

    The response is left open. `raw` holds the chunks that were read, and `rest` yields the others.
    """

    content: bytes = b""  # decoded; only the start of it, if there is a problem
    problem: Literal["too_large", "too_slow", "undecodable", "broken", None] = None
    error: Exception | None = None  # what httpx raised, if it did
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
    body, size = Body(rest=runtime.chunks(response.stream)), 0
    try:
        while (chunk := await runtime.next_chunk(body.rest)) is not None:
            body.raw.append(chunk)
            size += len(chunk)
            if size > max_bytes or time.monotonic() > deadline:
                body.problem = "too_large" if size > max_bytes else "too_slow"
                break
    except library.TransportError as error:
        body.problem = "too_slow" if isinstance(error, library.TimeoutException) else "broken"
        body.error = error
    _decode(library, body, response.headers.get("content-encoding", ""), max_bytes)
    return body


def _decode(library: Any, body: Body, encoding: str, max_bytes: int) -> None:
    raw = b"".join(body.raw)
    codings = [name for name in map(str.strip, encoding.lower().split(",")) if name in _CODINGS]
    if not codings:
        body.content = raw
        return
    if len(codings) > 1:  # Each layer of compression would multiply a bomb's size.
        body.problem = body.problem or "undecodable"
        return
    steps = (raw[at : at + _INFLATE_STEP] for at in range(0, len(raw), _INFLATE_STEP))
    inflating = library.Response(200, headers={"content-encoding": codings[0]}, content=steps)
    content = bytearray()
    try:
        for part in inflating.iter_bytes():
            content += part[: max_bytes + 1]
            if len(content) > max_bytes:
                body.problem = "too_large"
                break
    except library.DecodingError:
        body.problem = body.problem or "undecodable"
    body.content = bytes(content)
