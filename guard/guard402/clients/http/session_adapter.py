"""What the adapters for requests and aiohttp share: each request is part of a `Call`."""

from abc import abstractmethod
from typing import Any, TypeVar

from guard402.clients.http.adapter import HttpAdapter
from guard402.clients.http.delivery import Delivery, Unfollowed
from guard402.clients.http.paid import note_payment, pass_on_cost, payment_of
from guard402.clients.http.redirects import Notes
from guard402.clients.http.streams import Upload
from guard402.dialects.dialect import Reply
from guard402.io.runtime import HttpRuntime
from guard402.purchase.attempt import Attempt

R = TypeVar("R")


class Call:
    """All hops and tries of one call. Its end shows whether the last redirect was followed."""

    def __init__(self) -> None:
        self.notes: Notes = {}
        self._delivery: Delivery | None = None  # of the latest request that was paid for
        self._paid_for: object = None  # that request's method and URL
        self._cost = Exception()  # It keeps the note of a lost payment, and no traceback.

    def note_paid(self, request: Any, delivery: Delivery) -> None:
        self._delivery, self._paid_for = delivery, (request.method, request.url)

    async def note_new_try(self, request: Any) -> None:
        """A hook or a middleware may pass over a paid answer, and send its request again.

        Left undecided, that answer would make the second try look like a parallel purchase.
        """
        if self._delivery and self._paid_for == (request.method, request.url):
            await self._delivery.decide("interrupted")

    def note_lost(self, error: BaseException) -> None:
        """A hop has raised. The library may try again, and then end the call in its own way."""
        pass_on_cost(self._cost, error)

    async def note_returned(self, response: Any) -> None:
        lost = payment_of(self._cost)
        if lost and payment_of(response) is None:
            note_payment(response, lost)
        delivery, self._delivery = self._delivery, None
        if delivery:
            await delivery.note_returned()

    async def note_raised(self, error: BaseException) -> None:
        """The caller gets no response, so what is undecided by now was not delivered."""
        pass_on_cost(error, error.__cause__)
        pass_on_cost(error, self._cost)
        delivery, self._delivery = self._delivery, None
        if delivery and not isinstance(error, GeneratorExit):
            await delivery.decide("interrupted")


class SessionAdapter(HttpAdapter[R]):
    def __init__(
        self,
        runtime: HttpRuntime,
        request: Any,
        upload: Upload | None,
        call: Call,
        jar_owner: str | None,
    ) -> None:
        super().__init__(runtime, request, upload, call.notes, jar_owner)
        self._call = call

    @abstractmethod
    def _has_nothing_to_read(self, response: R) -> bool:
        """Whether its body is empty, or is all in the caller's hands already."""

    @abstractmethod
    def _watch_body(self, response: R, delivery: Delivery) -> None: ...

    async def send(self) -> R:
        if self._redirect is None:
            await self._call.note_new_try(self._request)
        return await super().send()

    async def hand_over(self, response: R, attempt: Attempt) -> R:
        response = await super().hand_over(response, attempt)
        if self._redirect is None and self._is_not_yet(Reply(*self._head(response))):
            # A poll may look only at the status, and hold the response until its next poll has
            # been answered. That must not look like a parallel purchase, so "not yet" is recorded
            # now. If the body then breaks off, its Delivery revises that.
            async with self._discarded_on_error(response):
                await attempt.end("delivered")
        return response

    def _is_not_yet(self, reply: Reply) -> bool:
        receipts = (dialect.read_receipt(reply) for dialect in self.dialects)
        return reply.status == 202 and not any(each and each.success for each in receipts)

    def _watch(self, response: R, attempt: Attempt, unfollowed: Unfollowed) -> Delivery:
        content_type = self._head(response)[1].get("content-type", "")
        delivery = Delivery(self.runtime, attempt, content_type, unfollowed)
        self._call.note_paid(self._request, delivery)
        if self._has_nothing_to_read(response):
            delivery.note_end()
        else:
            self._watch_body(response, delivery)
        return delivery
