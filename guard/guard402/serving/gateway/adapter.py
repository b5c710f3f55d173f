"""The gateway as a client of the flow: httpx's adapter, less its verdict on delivery."""

from collections.abc import Mapping
from typing import Any

import httpx

from guard402.clients.http.redirects import paywall_after_payment
from guard402.clients.httpx.adapter import HttpxAdapter
from guard402.dialects.dialect import Reply
from guard402.io.runtime import ASYNC
from guard402.model.findings import Finding
from guard402.purchase.attempt import Attempt
from guard402.purchase.payment import Purchase
from guard402.serving.gateway.hops import Hop
from guard402.serving.gateway.upstream import Transport


class GatewayAdapter(HttpxAdapter):
    """Only the agent's socket shows what was delivered, so the attempt is left for others to end.

    Attributes:
        attempt: The attempt that the answer belongs to, if any.
        signed: The payments and sign-ins that its purchase has sent.
        met_paywall: Whether the request was a paid redirect's next hop, and was asked to pay too.
    """

    def __init__(self, transport: Transport, request: httpx.Request, hop: Hop | None) -> None:
        super().__init__(httpx, ASYNC, transport, request)
        self._transport, self._hop = transport, hop
        self.attempt = hop.attempt if hop else None
        self.signed = list(hop.signed) if hop else []
        self.met_paywall = False
        is_safe = request.method in ("GET", "HEAD", "OPTIONS")
        transport.may_repeat = is_safe and isinstance(request.stream, httpx.ByteStream)

    def earlier_payment(self) -> tuple[Finding, Purchase] | None:
        if self._hop is None:
            return None
        self.met_paywall = True
        return paywall_after_payment(self._request), self._hop.attempt.purchase

    async def send_payment(
        self, fields: Mapping[str, Any], timeout: float
    ) -> tuple[httpx.Response, Reply]:
        self.signed += fields.values()
        self._transport.may_repeat = self._transport.has_written = False
        return await super().send_payment(fields, timeout)

    def never_sent(self) -> bool:
        return not self._transport.has_written

    async def hand_over(self, response: httpx.Response, attempt: Attempt) -> httpx.Response:
        self.attempt = attempt
        return await self.hand_over_unpaid(response, None)  # which passes the 402's cookies on
