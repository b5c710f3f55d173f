"""One HTTP request through the guard, written once for httpx and httpx2, sync and async."""

import time
from typing import Any

from guard402.clients.binding import Binding, HasBinding
from guard402.clients.httpx import redirects, rewriting
from guard402.clients.httpx.streams import Delivery, Replay, Upload, relay, watch_decoding
from guard402.dialects.http import challenge_in
from guard402.dialects.payload import PAYMENT_HEADERS, RECEIPT_HEADERS, read_receipt
from guard402.io.body import Body, read_body
from guard402.io.runtime import HttpRuntime, run_sync
from guard402.model import limits
from guard402.model.errors import ChallengeError, GuardError
from guard402.model.reasons import unreadable
from guard402.model.request import RequestFacts, describe_request
from guard402.purchase.context import CallContext
from guard402.purchase.errors import PaymentFailed, PaymentRefused
from guard402.purchase.flow import Flow
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Answer, Ports

_PAYMENT = "guard402.payment"  # on a response: a function that gives its Payment
_ATTEMPT = "guard402.attempt"  # on a response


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
        run_sync(response.extensions[_ATTEMPT].mark_undelivered())


class Exchange:
    def __init__(self, library: Any, runtime: HttpRuntime, inner: Any, request: Any) -> None:
        self._library, self._runtime = library, runtime
        self._inner, self._request = inner, request
        in_memory = isinstance(request.stream, library.ByteStream)
        self._upload = None if in_memory else Upload(runtime, request.stream)
        self._paid_timeout = 0.0
        self._paid_response: Any = None

    async def run(self, payer: HasBinding) -> Any:
        sent = self._copy() if self._upload else self._request
        response = await self._runtime.send(self._inner, sent)
        redirects.note_answer(self._request, response)
        if response.status_code != 402:
            return response
        binding = payer._binding()
        if binding.attribution and any(name in sent.headers for name in PAYMENT_HEADERS.values()):
            return response  # The caller has paid already, and one request makes one payment.
        try:
            return await self._meet(binding, sent, response)
        except (PaymentRefused, PaymentFailed) as error:
            if binding.on_error == "raise":
                raise
            return self._as_response(error)

    async def _meet(self, binding: Binding, sent: Any, response: Any) -> Any:
        ports, body = binding.ports, await self._read_402(sent, response)
        try:
            challenge = challenge_in(response.headers, body)
        except ChallengeError as error:
            await self._runtime.close(response)
            desk = CallContext(ports, self._runtime, (await self._facts()).endpoint)
            raise await desk.refusal(unreadable(error)) from None
        if challenge is None:
            if not response.is_stream_consumed:
                response.stream = relay(self._library, Replay(self._runtime, response.stream, body))
            return response
        await self._runtime.close(response)
        facts = await self._facts()
        flow = Flow(ports, self._runtime, facts, challenge, binding.attribution)
        if binding.attribution is None:
            option = (await flow.clear()).option
            return rewriting.narrowed(self._library, response, body, challenge, option)
        if second := redirects.second_payment(self._request):
            finding, paid = second
            raise await CallContext(ports, self._runtime, facts.endpoint).refusal(finding, [paid])
        return await self._buy(flow, ports)

    async def _buy(self, flow: Flow, ports: Ports) -> Any:
        self._paid_timeout = ports.paid_timeout
        try:
            attempt, response = await flow.buy(self)
        except BaseException as error:
            # Nobody else will see this answer, and left open it would keep its connection.
            if self._paid_response is not None and not isinstance(error, GeneratorExit):
                await self._runtime.close(self._paid_response)
            raise
        response.extensions[_PAYMENT] = lambda: attempt.purchase.to_payment()
        response.extensions[_ATTEMPT] = attempt
        redirects.note_payment(self._request, response, attempt.purchase)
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
        read = rewriting.with_body(self._library, response, body.content)
        read.request = self._request
        return Answer(read, 402, receipt, _error(response, body))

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
