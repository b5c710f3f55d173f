"""Writes a seller's answer to the agent, and decides from that whether it was delivered."""

import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

import anyio
import httpx

from guard402.clients.http.adapter import is_short_page
from guard402.clients.http.events import Events
from guard402.clients.http.streams import Replay
from guard402.clients.httpx.streams import relay
from guard402.io.body import read_body
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending
from guard402.serving.gateway.echoes import Echoes
from guard402.serving.gateway.headers import without
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.streams import Headers

INFLATED_CODINGS = ("gzip", "x-gzip", "deflate")
_INFLATE_STEP = 256 * limits.KIB


async def relay_free(incoming: Incoming, response: httpx.Response, headers: Headers) -> None:
    await incoming.start(response.status_code, headers, response.extensions.get("reason_phrase"))
    async for chunk in _raw(response):
        await incoming.write(chunk)
    await incoming.finish()


class PaidRelay:
    """An answer to a payment or a sign-in, or a later hop of one. Its body is searched for echoes.

    `attempt` is to be ended as delivered once the content is written. It is None if there is no
    such attempt, or if this answer does not decide it.
    """

    def __init__(
        self, incoming: Incoming, response: httpx.Response, echoes: Echoes, attempt: Attempt | None
    ) -> None:
        self._incoming, self._response = incoming, response
        self._echoes, self._attempt = echoes, attempt
        self._events = Events(response.headers.get("content-type", ""))
        coding = response.headers.get("content-encoding", "").strip().lower()
        # The window's size lets zlib take either header.
        self._inflater = zlib.decompressobj(32 + 15) if coding in INFLATED_CODINGS else None
        self._stays_compressed, self._withheld = self._inflater is not None, b""
        self.is_delivered = False

    async def run(self, headers: Headers) -> None:
        response, echoes = self._response, self._echoes
        if self._inflater and await self._starts_with_an_echo():
            self._stays_compressed = False
            headers = without(headers, b"content-encoding", b"content-length")
        reason = echoes.masked(response.extensions.get("reason_phrase", b"")) or None
        await self._incoming.start(response.status_code, headers, reason)
        await self._note_progress()
        async for chunk in _raw(response):
            await self._pass_on(chunk)
            await self._note_progress()
        await self._incoming.write(self._withheld if self._stays_compressed else echoes.held)
        await self._incoming.finish()
        await self._note_progress()

    async def _starts_with_an_echo(self) -> bool:
        """A compressed body can be masked only if that is known before its headers go."""
        response = self._response
        if not is_short_page(response.headers):
            return False
        deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
        body = await read_body(httpx, ASYNC, response, limits.CHALLENGE_BODY_BYTES, deadline)
        if body.rest is not None:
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
        # What we cannot inflate, such as a range of a compressed file, goes on as it came.
        with suppress(zlib.error):
            while not self._inflater.eof and (
                plain := self._inflater.decompress(chunk, _INFLATE_STEP)
            ):
                chunk = self._inflater.unconsumed_tail
                yield plain

    async def _note_progress(self) -> None:
        has_closing_event = self._events.are_complete and not self._withheld
        if (self._incoming.is_answered or has_closing_event) and not self.is_delivered:
            self.is_delivered = True
            if self._attempt:
                await end(self._attempt, "delivered")


async def end(attempt: Attempt, ending: Ending) -> None:
    """The agent may hang up the moment that it has the content, which must not undo this."""
    with anyio.CancelScope(shield=True):
        await attempt.end(ending, is_final=True)


def _raw(response: httpx.Response) -> httpx.AsyncByteStream:
    return cast(httpx.AsyncByteStream, response.stream)
