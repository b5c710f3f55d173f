"""One request to a service, and its answer read whole, within bounds."""

import time
from dataclasses import dataclass, field
from typing import Any

import httpx

from guard402.dialects import dialect as dialects
from guard402.dialects.registry import dialect_named
from guard402.io.body import Body, read_body
from guard402.io.pinning import tls_context
from guard402.io.runtime import SYNC, HttpRuntime
from guard402.model import limits
from guard402.model.encoding import load_json, object_at
from guard402.opinions.services.answers import ServiceAnswer, ServiceError
from guard402.opinions.services.client import ServiceCall
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Answer
from guard402.sellers.prober import REQUEST_HEADERS


@dataclass(frozen=True, slots=True)
class Reply:
    headers: httpx.Headers
    status: int
    content: bytes = field(repr=False)
    raw: dict[str, Any] = field(repr=False)  # empty unless the body is a JSON object

    def answer(self, service: str, fee: Payment | None = None) -> ServiceAnswer:
        return ServiceAnswer(service, self.status, self.raw, self.content, fee)


@dataclass(frozen=True, slots=True)
class Line:
    """Follows no redirect and keeps no cookie. To the purchase flow, it is the seller."""

    call: ServiceCall
    runtime: HttpRuntime
    seconds: float

    async def fetch(self, payment: dict[str, str] | None = None) -> Reply:
        """Raises ServiceError."""
        try:
            response, body = await self._exchange(payment or {})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Only its type: the message may hold the URL, and so the target's query.
            slow = isinstance(error, httpx.TimeoutException)
            raise self._lost("too_slow" if slow else type(error).__name__) from None
        if body.problem:
            raise self._lost(body.problem)
        try:
            raw = object_at(load_json(body.content))
        except ValueError:
            raw = {}
        return Reply(response.headers, response.status_code, body.content, raw)

    async def pay(self, dialect: str, payment: str) -> Answer[Reply]:
        speaker = dialect_named(dialect)
        reply = await self.fetch(dict(speaker.payment_fields(payment)))
        receipt = speaker.read_receipt(dialects.Reply(reply.status, reply.headers))
        return Answer(reply, reply.status, receipt)

    async def _exchange(self, payment: dict[str, str]) -> tuple[httpx.Response, Body]:
        call, runtime, deadline = self.call, self.runtime, time.monotonic() + self.seconds
        content_type = {} if call.body is None else {"content-type": "application/json"}
        headers = REQUEST_HEADERS | content_type | payment
        # A client, since a bare transport would ignore the environment's proxy.
        kind = httpx.Client if runtime is SYNC else httpx.AsyncClient
        client: Any = kind(verify=await runtime.call(tls_context), timeout=self.seconds)
        try:
            request = client.build_request(
                call.method, call.url, headers=headers, content=call.body
            )
            response = await runtime.resolve(client.send(request, stream=True))
            return response, await read_body(
                httpx, runtime, response, limits.SERVICE_ANSWER_BYTES, deadline
            )
        finally:
            await runtime.close(client)

    def _lost(self, cause: str) -> ServiceError:
        code, problem = {
            "too_slow": ("service_slow", f"it took over {self.seconds:g} s"),
            "too_large": (
                "answer_unreadable",
                f"its answer is over {limits.SERVICE_ANSWER_BYTES // limits.MIB} MiB",
            ),
            "undecodable": ("answer_unreadable", "its answer cannot be decompressed"),
        }.get(cause, ("service_down", f"the connection failed: {cause}"))
        return ServiceError(code, self.call.service, problem)
