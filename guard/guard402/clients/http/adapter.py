"""The client seam for HTTP, less what each library does in its own way."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from guard402.clients.http import redirects
from guard402.clients.http.cookies import cookie_header
from guard402.clients.http.delivery import Delivery, Unfollowed
from guard402.clients.http.facts import as_text, describe, merged
from guard402.clients.http.paid import note_attempt, note_payment
from guard402.clients.http.streams import Upload
from guard402.dialects.dialect import Dialect, Narrowed, Reply
from guard402.dialects.http import rejects_payment
from guard402.dialects.registry import HTTP_DIALECTS
from guard402.io.body import Body
from guard402.io.runtime import HttpRuntime
from guard402.model import limits
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.purchase.attempt import Attempt
from guard402.purchase.payment import Payment, Purchase

R = TypeVar("R")
Headers = list[tuple[Any, Any]]  # names and values, as text or as the library keeps them

_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


class HttpAdapter(ABC, Generic[R]):
    """One hop of one call. `R` is the library's response."""

    dialects: Sequence[Dialect] = HTTP_DIALECTS

    def __init__(
        self,
        runtime: HttpRuntime,
        request: Any,
        upload: Upload | None,
        notes: redirects.Notes,
        jar_owner: str | None,
    ) -> None:
        """`upload` is the body, if it is streamed. All hops of one call have the same `notes`.

        `jar_owner` is the agent that the client was wrapped with, if any.
        """
        self.runtime, self.request_fields = runtime, request.headers
        self._request, self._upload = request, upload
        self._notes, self._jar_owner = notes, jar_owner
        self._redirect = redirects.paid_redirect_to(notes, request)
        self._set_cookies: Sequence[str] = ()  # of the answers that the client will never see
        self._cookie: str | None = None  # the header for the paid request, if those changed it

    @abstractmethod
    def _content(self) -> bytes:
        """The request's body, if it is not streamed."""

    @abstractmethod
    async def _send_unpaid(self) -> R: ...

    @abstractmethod
    async def _send_paid(self, fields: Mapping[str, str], timeout: float) -> R:
        """Sends a private copy of the request with these headers, and waits `timeout` at least."""

    @abstractmethod
    def never_sent(self) -> bool: ...

    @abstractmethod
    def _head(self, response: R) -> tuple[int, Any]:
        """Its status, and its headers as a mapping that ignores case."""

    @abstractmethod
    def _header_list(self, response: R) -> Headers:
        """Its headers, with repeated ones kept apart."""

    @abstractmethod
    async def _read_body(self, response: R, max_bytes: int, patience: float | None) -> Body:
        """Reads within CHALLENGE_READ_SECONDS, tested between chunks.

        Each wait is cut down to that too, unless `patience` is given. Then it lasts for the
        request's own read timeout, or for `patience` if it has none.
        """

    @abstractmethod
    def pass_on(self, response: R, reply: Reply) -> R: ...

    @abstractmethod
    async def discard(self, response: R) -> None: ...

    @abstractmethod
    def _made_up(self, headers: Headers, content: bytes) -> R:
        """A 402 to the caller's request, from memory."""

    @abstractmethod
    def _add_cookies(self, response: R, set_cookies: Sequence[str]) -> None:
        """Puts these before its own. The client fills its jar from it, and a later cookie wins."""

    @abstractmethod
    def _watch(self, response: R, attempt: Attempt, unfollowed: Unfollowed) -> Delivery:
        """Makes the response tell a new Delivery how it is read."""

    def _location(self, headers: Any) -> str | None:
        location: str | None = headers.get("location")
        return location

    def _is_in_memory(self, response: R) -> bool:
        return False

    async def describe(self) -> RequestFacts:
        body: Iterable[bytes] = self._upload or [self._content()]
        if self._upload:
            await self._upload.finish()
        if self._upload or len(self._content()) > limits.CHECKED_BODY_BYTES:
            facts: RequestFacts = await self.runtime.call(self._describe, body)
        else:
            facts = self._describe(body)
        if self._cookie is None:
            return facts
        return facts.paid_with(merged(self._request.headers) | {"cookie": self._cookie})

    def _describe(self, body: Iterable[bytes]) -> RequestFacts:
        return describe(self._request, body)

    async def send(self) -> R:
        if self._redirect is None or not self._redirect.leads_to(self._request):
            return await self._send_unpaid()
        return await self._send_next_hop(self._redirect)

    async def _send_next_hop(self, redirect: redirects.PaidRedirect) -> R:
        """A paid redirect is delivered, or not, as its last hop is."""
        redirect.delivery.note_next_hop()
        try:
            response = await self._send_unpaid()
        except BaseException as error:
            await redirect.attempt.end_by(error)
            raise
        if (status := self._head(response)[0]) in (401, 403):
            redirect.denied = status
        async with self._discarded_on_error(response):
            return await self._watched(response, redirect.attempt)

    def may_be_paywall(self, response: R) -> bool:
        return self._head(response)[0] == 402

    async def read_paywall(self, response: R) -> Reply:
        self.note_refusal(response)
        return await self._read(response, limits.CHALLENGE_BODY_BYTES)

    def earlier_payment(self) -> tuple[Finding, Purchase] | None:
        if self._redirect is None:
            return None
        return self._redirect.second_payment(self._request), self._redirect.attempt.purchase

    async def send_payment(self, fields: Mapping[str, Any], timeout: float) -> tuple[R, Reply]:
        cookie = {} if self._cookie is None else {"cookie": self._cookie}
        response = await self._send_paid({**fields, **cookie}, timeout)
        status, headers = self._head(response)
        if rejects_payment(status, headers):
            reply = await self._read(response, limits.CHALLENGE_BODY_BYTES)
            await self.discard(response)
            return self.narrowed(response, Narrowed({}, reply.body.content)), reply
        if status < 400 or not (self._is_in_memory(response) or is_short_page(headers)):
            return response, Reply(status, headers)
        # The reason is read ahead of the caller, who still gets all of it. A shorter timeout than
        # the caller's would cost it a body that is only slow.
        reply = await self._read(response, limits.REASON_BODY_BYTES, timeout)
        return self.pass_on(response, reply), reply

    async def hand_over(self, response: R, attempt: Attempt) -> R:
        self._pass_cookies(response, attempt.purchase.agent)
        return await self._watched(response, attempt)

    def note_refusal(self, response: R) -> None:
        if "set-cookie" not in self._head(response)[1]:
            return
        headers = self._header_list(response)
        given = [as_text(value) for name, value in headers if as_text(name).lower() == "set-cookie"]
        # In the jar, one that is not ASCII would make each later request raise.
        self._set_cookies = [*self._set_cookies, *filter(str.isascii, given)]
        self._cookie = cookie_header(self._request, self._set_cookies)

    async def hand_over_unpaid(self, response: R, agent: str | None) -> R:
        if self._redirect is not None and self._redirect.leads_to(self._request):
            return await self.hand_over(response, self._redirect.attempt)  # It bought this hop.
        self._pass_cookies(response, agent)
        return response

    def _pass_cookies(self, response: R, agent: str | None) -> None:
        # A client that agents share has one jar, which would give each the others' sessions.
        if self._set_cookies and agent == self._jar_owner:
            self._add_cookies(response, self._set_cookies)

    async def _watched(self, response: R, attempt: Attempt) -> R:
        note_attempt(response, attempt)
        status, headers = self._head(response)
        if status >= 400:
            await attempt.end("failed")
            return response
        location = self._location(headers) if status >= 300 else None
        unfollowed = redirects.if_unfollowed(self._request, status, location)
        delivery = self._watch(response, attempt, unfollowed)
        if self._redirect is not None:
            self._redirect.delivery = delivery
        elif delivery.is_redirect:
            redirects.note_redirect(self._notes, self._request, attempt, delivery)
        return response

    def narrowed(self, response: R, narrowed: Narrowed) -> R:
        replaced = {*_FRAMING, *map(str.lower, narrowed.fields)}
        headers = self._header_list(response)
        kept = [pair for pair in headers if as_text(pair[0]).lower() not in replaced]
        new = [pair for pair in narrowed.fields.items() if pair[1] is not None]
        return self._made_up([*kept, *new], narrowed.content)

    def error_response(self, document: dict[str, Any], payment: Payment | None) -> R:
        content = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
        response = self._made_up([("Content-Type", "application/json")], content)
        if payment:
            note_payment(response, payment)
        return response

    async def _read(self, response: R, max_bytes: int, patience: float | None = None) -> Reply:
        async with self._discarded_on_error(response):
            body = await self._read_body(response, max_bytes, patience)
        return Reply(*self._head(response), body)

    @asynccontextmanager
    async def _discarded_on_error(self, response: R) -> AsyncIterator[None]:
        """Nobody else would see the response, and left open it would keep its connection."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self.discard(response)
            raise


def wait_for_chunk(read_timeout: float | None, patience: float | None) -> float:
    """How long `_read_body` waits for each chunk."""
    seconds = limits.CHALLENGE_READ_SECONDS
    return (read_timeout or patience) if patience else min(read_timeout or seconds, seconds)


def is_short_page(headers: Any) -> bool:
    """A body of another kind may be a stream, which must not be held back."""
    length = headers.get("content-length", "")
    if length.isdecimal():
        return float(length) <= limits.REASON_BODY_BYTES
    media_type: str = headers.get("content-type", "").partition(";")[0].strip().lower()
    return media_type.endswith(("/json", "+json", "/html"))
