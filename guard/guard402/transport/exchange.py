"""One HTTP request through the guard, written once for httpx and httpx2, sync and async."""

import time
import weakref
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from guard402.checks import reasons
from guard402.protocol import limits
from guard402.protocol.challenge import CHALLENGE_HEADER, Challenge
from guard402.protocol.encoding import dump_json, encode_header
from guard402.protocol.errors import ChallengeError, GuardError
from guard402.protocol.narrowing import narrowed_body, narrowed_header
from guard402.protocol.option import Option
from guard402.protocol.payload import PAYMENT_HEADERS, RECEIPT_HEADERS, read_receipt
from guard402.protocol.request import RequestFacts, describe_request
from guard402.purchase.desk import Desk
from guard402.purchase.errors import PaymentFailed, PaymentRefused
from guard402.purchase.flow import Flow
from guard402.purchase.payment import Payment, Purchase
from guard402.purchase.ports import Account, Answer, Buyer
from guard402.transport.relay import relay
from guard402.transport.sources import Delivery, Replay, Upload, watch_decoding
from guard402.wire.body import Body, read_body
from guard402.wire.challenge import challenge_in
from guard402.wire.runtime import HttpRuntime, run_sync

_PAYMENT = "guard402.payment"  # on a response: a function that gives its Payment
_ATTEMPT = "guard402.attempt"  # on a response
_PAID_HOP = "guard402.paid_hop"  # on a request; httpx copies it to each redirect
_AUTH_STATUSES = (401, 403)


@dataclass(slots=True)
class _PaidHop:
    """A payment that was answered with a redirect."""

    request: "weakref.ref[Any]"
    purchase: Purchase
    denied: int | None = None  # the target's status, if an auth flow may now repeat `request`


@dataclass(frozen=True, slots=True)
class Wiring:
    buyer: Buyer
    account: Account | None  # None under another payer
    on_error: Literal["raise", "respond"]


class Payer(Protocol):
    """A Guard or a Run."""

    def _wiring(self) -> Wiring: ...


def payment_of(response: Any) -> Payment | None:
    """The payment that bought `response`, or a redirect that led to it."""
    for hop in (response, *reversed(response.history)):
        if _PAYMENT in hop.extensions:
            payment: Payment = hop.extensions[_PAYMENT]()
            return payment
    return None


def take_back_delivery(response: Any) -> None:
    """The body was read and then lost, so a repeat must be the same purchase."""
    if _ATTEMPT in response.extensions:
        run_sync(response.extensions[_ATTEMPT].spoil())


class Exchange:
    def __init__(self, library: Any, runtime: HttpRuntime, inner: Any, request: Any) -> None:
        self._library, self._runtime = library, runtime
        self._inner, self._request = inner, request
        in_memory = isinstance(request.stream, library.ByteStream)
        self._upload = None if in_memory else Upload(runtime, request.stream)
        self._paid_timeout = 0.0
        self._paid_response: Any = None

    async def run(self, payer: Payer) -> Any:
        sent = self._copy() if self._upload else self._request
        response = await self._runtime.send(self._inner, sent)
        if response.status_code in _AUTH_STATUSES and _PAID_HOP in self._request.extensions:
            self._request.extensions[_PAID_HOP].denied = response.status_code
        if response.status_code != 402:
            return response
        wiring = payer._wiring()
        if wiring.account and any(name in sent.headers for name in PAYMENT_HEADERS.values()):
            return response  # The caller has paid already, and one request makes one payment.
        try:
            return await self._meet(wiring, sent, response)
        except (PaymentRefused, PaymentFailed) as error:
            if wiring.on_error == "raise":
                raise
            return self._as_response(error)

    async def _meet(self, wiring: Wiring, sent: Any, response: Any) -> Any:
        buyer, body = wiring.buyer, await self._read_402(sent, response)
        try:
            challenge = challenge_in(response.headers, body)
        except ChallengeError as error:
            await self._runtime.close(response)
            finding = reasons.REASONS[error.code].failed(error.message)
            endpoint = (await self._facts()).endpoint
            raise await Desk(buyer, self._runtime, endpoint).refusal(finding) from None
        if challenge is None:
            if not response.is_stream_consumed:
                response.stream = relay(self._library, Replay(self._runtime, response.stream, body))
            return response
        await self._runtime.close(response)
        facts = await self._facts()
        flow = Flow(buyer, self._runtime, facts, challenge, wiring.account)
        if wiring.account is None:
            return self._narrowed(response, body, challenge, (await flow.clear()).option)
        await self._refuse_second_paywall(buyer, facts)
        return await self._buy(flow, buyer)

    async def _buy(self, flow: Flow, buyer: Buyer) -> Any:
        self._paid_timeout = buyer.paid_timeout
        try:
            attempt, response = await flow.buy(self)
        except BaseException as error:
            # Nobody else will see this answer, and left open it would keep its connection.
            if self._paid_response is not None and not isinstance(error, GeneratorExit):
                await self._runtime.close(self._paid_response)
            raise
        response.extensions[_PAYMENT] = lambda: attempt.purchase.to_payment()
        response.extensions[_ATTEMPT] = attempt
        if 300 <= response.status_code < 400:
            self._request.extensions[_PAID_HOP] = _PaidHop(
                weakref.ref(self._request), attempt.purchase
            )
        if response.is_closed:  # Mock and caching transports answer from memory.
            await attempt.end(delivered=True)
        elif response.status_code < 400:
            delivery = Delivery(self._runtime, response.stream, attempt)
            response.stream = relay(self._library, delivery)
            if "content-encoding" in response.headers:
                watch_decoding(self._library, response, attempt)
        return response

    async def pay(self, version: int, header: str) -> Answer[Any]:
        request = self._copy()
        request.headers[PAYMENT_HEADERS[version]] = header
        timeouts = request.extensions.get("timeout", {})
        if timeouts.get("read") is not None:
            # Settlement often outlasts a client's timeout, and giving up loses what was paid for.
            read = max(timeouts["read"], self._paid_timeout)
            request.extensions["timeout"] = timeouts | {"read": read}
        response = await self._runtime.send(self._inner, request)
        receipt = read_receipt(next(filter(None, map(response.headers.get, RECEIPT_HEADERS)), None))
        if response.status_code != 402:
            self._paid_response = response
            return Answer(response, response.status_code, receipt)
        body = await self._read_402(request, response)
        await self._runtime.close(response)
        return Answer(self._with_body(response, body.content), 402, receipt, _error(response, body))

    async def _refuse_second_paywall(self, buyer: Buyer, facts: RequestFacts) -> None:
        hop: _PaidHop | None = self._request.extensions.get(_PAID_HOP)
        if hop is None:
            return
        if hop.denied:
            finding = reasons.PAID_REDIRECT.failed(
                f"its paid answer redirected to a URL that answered {hop.denied}",
                "Check the credentials for that URL. To pay again, make a new request.",
            )
        elif hop.request() is not self._request:
            finding = reasons.PAID_REDIRECT.failed("a paid answer redirected to this paywall")
        else:
            return  # The very same request sent again is a new call, not a hop of the old one.
        raise await Desk(buyer, self._runtime, facts.endpoint).refusal(finding, [hop.purchase])

    async def _read_402(self, sent: Any, response: Any) -> Body:
        # httpcore takes the read timeout from the request's extensions when the body begins.
        seconds, timeouts = limits.CHALLENGE_READ_SECONDS, sent.extensions.get("timeout", {})
        sent.extensions["timeout"] = timeouts | {
            "read": min(timeouts.get("read") or seconds, seconds)
        }
        try:
            deadline = time.monotonic() + seconds
            return await read_body(
                self._library, self._runtime, response, limits.CHALLENGE_BODY_BYTES, deadline
            )
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self._runtime.close(response)
            raise
        finally:
            sent.extensions["timeout"] = timeouts

    async def _facts(self) -> RequestFacts:
        request = self._request
        method, url, headers = request.method, str(request.url), dict(request.headers.items())
        if self._upload is None:
            return describe_request(method, url, headers, request.stream)
        body = await self._upload.whole()
        return await self._runtime.finish(lambda: describe_request(method, url, headers, body))

    def _copy(self) -> Any:
        """A private request, so that a payment never reaches a redirect, a hook or a log."""
        request = self._request
        stream = relay(self._library, self._upload) if self._upload else request.stream
        return self._library.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=stream,
            extensions=request.extensions,
        )

    def _narrowed(self, response: Any, body: Body, challenge: Challenge, option: Option) -> Any:
        header, document = narrowed_header(challenge, option), narrowed_body(challenge, option)
        # A body that might hold options which we could not read must not reach the payer.
        harmless = body.content if not body.problem and b"accepts" not in body.content else b"{}"
        narrowed = self._with_body(response, dump_json(document).encode() if document else harmless)
        narrowed.headers.pop(CHALLENGE_HEADER, None)
        if header:
            narrowed.headers[CHALLENGE_HEADER] = encode_header(header)
        return narrowed

    def _with_body(self, response: Any, content: bytes) -> Any:
        framing = (b"content-encoding", b"content-length", b"transfer-encoding")
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in framing]
        return self._library.Response(402, headers=headers, content=content, request=self._request)

    def _as_response(self, error: GuardError) -> Any:
        body = {"error": {"code": error.code, "message": str(error)}}
        response = self._library.Response(402, json=body)
        if isinstance(error, PaymentFailed):
            response.extensions[_PAYMENT] = lambda: error.payment
        return response


def _error(response: Any, body: Body) -> str:
    try:
        challenge = challenge_in(response.headers, body)
    except ChallengeError:
        return ""
    return challenge.error if challenge else ""
