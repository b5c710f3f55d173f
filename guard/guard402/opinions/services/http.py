"""Sends one request to a service, and reads its whole response within a size and a deadline."""

from dataclasses import dataclass, field
from typing import Any

import httpx

from guard402.clients.exchange import answer_to_payment
from guard402.dialects.dialect import Reply
from guard402.dialects.registry import dialect_named
from guard402.io import http
from guard402.io.body import Body
from guard402.io.runtime import HttpRuntime
from guard402.model import limits
from guard402.model.encoding import load_json, object_at
from guard402.opinions.services.answers import ServiceAnswer, ServiceError
from guard402.opinions.services.client import ServiceCall
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Answer


@dataclass(frozen=True, slots=True)
class ServiceResponse:
    headers: httpx.Headers
    status: int
    content: bytes = field(repr=False)
    raw: dict[str, Any] = field(repr=False)  # empty unless the body is a JSON object

    def answer(self, service: str, fee: Payment | None = None) -> ServiceAnswer:
        return ServiceAnswer(service, self.status, self.raw, self.content, fee)

    def as_reply(self) -> Reply:
        return Reply(self.status, self.headers, Body(self.content))


@dataclass(frozen=True, slots=True)
class ServiceHttp:
    """The HTTP side of one call to a service. The purchase flow pays the fee through it."""

    call: ServiceCall
    runtime: HttpRuntime
    seconds: float
    paywall: ServiceResponse | None = None  # the 402 that `pay` answers

    async def fetch(self, payment: dict[str, str] | None = None) -> ServiceResponse:
        """Sends the call, with any payment headers. Raises ServiceError if no response came."""
        try:
            response, body = await self._exchange(payment or {})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Report only the error's type, since its message may hold the target's URL and query.
            slow = isinstance(error, httpx.TimeoutException)
            raise self._error_for("too_slow" if slow else type(error).__name__) from None
        if body.problem:
            raise self._error_for(body.problem)
        try:
            raw = object_at(load_json(body.content))
        except ValueError:
            raw = {}
        return ServiceResponse(response.headers, response.status_code, body.content, raw)

    async def pay(self, dialect: str, payment: str) -> Answer[ServiceResponse]:
        speaker = dialect_named(dialect)
        reply = await self.fetch(dict(speaker.payment_fields(payment)))
        assert self.paywall
        return answer_to_payment(speaker, reply, reply.as_reply(), self.paywall.as_reply())

    def never_sent(self) -> bool:
        return False  # A fee is small, so no proof is gathered.

    async def discard(self, response: ServiceResponse) -> None:
        """A response is read whole, so there is nothing to close."""

    async def _exchange(self, payment: dict[str, str]) -> tuple[httpx.Response, Body]:
        call, max_bytes = self.call, limits.SERVICE_ANSWER_BYTES
        return await http.fetch(self.runtime, call.url, call.body, payment, self.seconds, max_bytes)

    def _error_for(self, cause: str) -> ServiceError:
        code, problem = {
            "too_slow": ("service_slow", f"it took over {self.seconds:g} s"),
            "too_large": (
                "answer_unreadable",
                f"its answer is over {limits.SERVICE_ANSWER_BYTES // limits.MIB} MiB",
            ),
            "undecodable": ("answer_unreadable", "its answer cannot be decompressed"),
        }.get(cause, ("service_down", f"the connection failed: {cause}"))
        return ServiceError(code, self.call.service, problem)
