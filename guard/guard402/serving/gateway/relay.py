"""Writes a seller's answer to the agent."""

import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import httpx

from guard402.clients.http.adapter import is_short_page
from guard402.clients.http.events import Events
from guard402.clients.http.streams import Replay
from guard402.clients.httpx.streams import relay
from guard402.io.body import read_body
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.serving.gateway.delivery import Delivery
from guard402.serving.gateway.echoes import Echoes
from guard402.serving.gateway.headers import without
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.streams import Headers

_INFLATED_CODINGS = ("gzip", "x-gzip", "deflate")
_EITHER_HEADER = 32 + zlib.MAX_WBITS  # gzip's or zlib's
_INFLATE_STEP = 256 * limits.KIB


def readable_codings(accepted: str) -> str:
    """An `Accept-Encoding` for a paid request, without what would hide an echo from us."""
    offers = map(str.strip, accepted.split(","))
    kept = [each for each in offers if each.partition(";")[0].strip().lower() in _INFLATED_CODINGS]
    return ", ".join(kept) or "identity"


async def relay_free(incoming: Incoming, response: httpx.Response, headers: Headers) -> None:
    await incoming.start(response.status_code, headers, response.extensions.get("reason_phrase"))
    async for chunk in _raw(response):
        await incoming.write(chunk)
    await incoming.finish()


class PaidRelay:
    """For the answer to a payment or a sign-in, and its later hops.

    Its body is read on the way, for echoes and for a closing event. A compressed one goes on as it
    came, unless it has an echo.
    """

    def __init__(
        self, incoming: Incoming, response: httpx.Response, echoes: Echoes, delivery: Delivery
    ) -> None:
        self._incoming, self._response = incoming, response
        self._echoes, self._delivery = echoes, delivery
        self._events = Events(response.headers.get("content-type", ""))
        coding = response.headers.get("content-encoding", "").strip().lower()
        self._stays_compressed = coding in _INFLATED_CODINGS
        self._inflater = zlib.decompressobj(_EITHER_HEADER) if self._stays_compressed else None
        self._withheld = b""  # compressed bytes that end in what may be the start of an echo

    async def run(self, headers: Headers) -> None:
        incoming, response, echoes = self._incoming, self._response, self._echoes
        if self._stays_compressed and await self._starts_with_an_echo():
            self._stays_compressed = False
            headers = without(headers, b"content-encoding", b"content-length")
        await incoming.start(response.status_code, headers)
        await self._note_progress()
        async for chunk in _raw(response):
            await self._pass_on(chunk)
            await self._note_progress()
        await incoming.write(self._withheld if self._stays_compressed else echoes.held)
        try:
            await incoming.finish()
        finally:  # An agent that has all of the content need not wait for the empty last chunk.
            await self._delivery.note_written()

    async def _starts_with_an_echo(self) -> bool:
        """A compressed body can be masked only if that is known before its headers go."""
        response = self._response
        if not (response.is_error or is_short_page(response.headers)):
            return False
        deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
        body = await read_body(httpx, ASYNC, response, limits.CHALLENGE_BODY_BYTES, deadline)
        response.stream = relay(httpx, Replay(ASYNC, response.stream, body))
        return self._echoes.masked(body.content) != body.content

    async def _pass_on(self, chunk: bytes) -> None:
        for plain in self._inflated(chunk):
            safe = self._echoes.feed(plain)
            self._events.feed(safe)
            if not self._stays_compressed:
                await self._incoming.write(safe)
        if self._stays_compressed:
            if self._echoes.found:
                raise httpx.DecodingError("it repeats the payment deep in a compressed body")
            self._withheld += chunk
            if not self._echoes.held or len(self._withheld) > _INFLATE_STEP:
                ready, self._withheld = self._withheld, b""
                await self._incoming.write(ready)

    def _inflated(self, chunk: bytes) -> Iterator[bytes]:
        if self._inflater is None:
            yield chunk
            return
        # What we cannot inflate, such as a range of a compressed file, goes on unread.
        with suppress(zlib.error):
            while (plain := self._inflater.decompress(chunk, _INFLATE_STEP)) or self._inflater.eof:
                chunk = self._inflater.unconsumed_tail
                if self._inflater.eof:  # A gzip body may be several, one after another.
                    chunk = self._inflater.unused_data
                    self._inflater = zlib.decompressobj(_EITHER_HEADER)
                yield plain

    async def _note_progress(self) -> None:
        if self._incoming.is_answered or (self._events.are_complete and not self._withheld):
            await self._delivery.note_written()


def _raw(response: httpx.Response) -> httpx.AsyncByteStream:
    return cast(httpx.AsyncByteStream, response.stream)
