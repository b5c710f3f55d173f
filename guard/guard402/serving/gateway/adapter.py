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
from guard402.serving.gateway.delivery import Delivery
from guard402.serving.gateway.relay import readable_codings
from guard402.serving.gateway.uploads import BoundedUpload
from guard402.serving.gateway.upstream import Transport


class GatewayAdapter(HttpxAdapter):
    """`upload` is the request's body, if that is not in the request itself."""

    def __init__(
        self,
        transport: Transport,
        request: httpx.Request,
        upload: BoundedUpload | None,
        delivery: Delivery,
    ) -> None:
        super().__init__(httpx, ASYNC, transport, request)
        self._transport, self._delivery = transport, delivery
        if delivery.attempt:  # This is the next hop of a paid redirect.
            request.headers.update(self._readable_codings())
        if upload:
            self._upload = upload
            self._sent = self._copy()
        transport.may_repeat = not upload and request.method in ("GET", "HEAD", "OPTIONS")

    def earlier_payment(self) -> tuple[Finding, Purchase] | None:
        if self._delivery.attempt is None:
            return None
        self._delivery.note_paywall()
        return paywall_after_payment(self._request), self._delivery.attempt.purchase

    async def send_payment(
        self, fields: Mapping[str, Any], timeout: float
    ) -> tuple[httpx.Response, Reply]:
        self._delivery.signed += fields.values()
        self._transport.may_repeat = self._transport.has_written = False
        return await super().send_payment({**fields, **self._readable_codings()}, timeout)

    def _readable_codings(self) -> dict[str, str]:
        accepted = self._request.headers.get("accept-encoding")
        return {"Accept-Encoding": readable_codings(accepted)} if accepted else {}

    def never_sent(self) -> bool:
        return not self._transport.has_written

    async def hand_over(self, response: httpx.Response, attempt: Attempt) -> httpx.Response:
        self._delivery.take_on(attempt)
        return await self.hand_over_unpaid(response, None)  # which passes the 402's cookies on
