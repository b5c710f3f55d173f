"""One request of httpx or httpx2, sync or async. The two libraries have the same shapes."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from guard402.clients.httpx import redirects
from guard402.clients.httpx.streams import Delivery, Replay, Upload, relay, watch_decoding
from guard402.dialects.dialect import Dialect, Narrowed, Reply
from guard402.dialects.registry import HTTP_DIALECTS
from guard402.io.body import Body, read_body
from guard402.io.runtime import HttpRuntime, run_sync
from guard402.model import limits
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts, describe_request
from guard402.purchase.attempt import Attempt
from guard402.purchase.payment import Payment, Purchase

if TYPE_CHECKING:
    from httpx import Request, Response

# Keys of a response's `extensions`.
_PAYMENT = "guard402.payment"  # a function that gives its Payment
_ATTEMPT = "guard402.attempt"

_FRAMING = (b"content-encoding", b"content-length", b"transfer-encoding")


def payment_of(response: Any) -> Payment | None:
    """Tells what a response cost.

    Args:
        response: A response from a wrapped client.

    Returns:
        The payment that bought it, or that bought a redirect to it. None if it was free.
    """
    for hop in (response, *reversed(response.history)):
        if _PAYMENT in hop.extensions:
            payment: Payment = hop.extensions[_PAYMENT]()
            return payment
    return None


def take_back_delivery(response: "Response") -> None:
    """For a caller that read the body and then lost it, so that a repeat is the same purchase."""
    if _ATTEMPT in response.extensions:
        run_sync(response.extensions[_ATTEMPT].mark_undelivered())


def describe(request: "Request", body: Any) -> RequestFacts:
    return describe_request(request.method, str(request.url), dict(request.headers.items()), body)


class HttpxAdapter:
    dialects: Sequence[Dialect] = HTTP_DIALECTS

    def __init__(self, library: Any, runtime: HttpRuntime, inner: Any, request: "Request") -> None:
        """`library` is the module httpx or httpx2, and `inner` is the transport that sends."""
        self.runtime, self.request_fields = runtime, request.headers
        self._library, self._inner, self._request = library, inner, request
        in_memory = isinstance(request.stream, library.ByteStream)
        self._upload = None if in_memory else Upload(runtime, request.stream)
        self._sent = self._copy() if self._upload else request

    async def describe(self) -> RequestFacts:
        if self._upload is None:
            return describe(self._request, self._request.stream)
        body = await self._upload.whole()
        return await self.runtime.finish(lambda: describe(self._request, body))

    async def send(self) -> "Response":
        response: Response = await self.runtime.send(self._inner, self._sent)
        redirects.note_answer(self._request, response)
        return response

    def may_be_paywall(self, response: "Response") -> bool:
        return response.status_code == 402

    async def read_paywall(self, response: "Response") -> Reply:
        return Reply(402, response.headers, await self._read_402(response))

    def pass_on(self, response: "Response", reply: Reply) -> "Response":
        if not response.is_stream_consumed:
            replay = Replay(self.runtime, response.stream, reply.body)
            response.stream = relay(self._library, replay)
        return response

    async def discard(self, response: "Response") -> None:
        if not response.is_closed:
            await self.runtime.close(response)

    def earlier_payment(self) -> tuple[Finding, Purchase] | None:
        return redirects.second_payment(self._request)

    async def send_payment(
        self, fields: Mapping[str, Any], timeout: float
    ) -> tuple["Response", Reply]:
        request = self._sent = self._copy()
        request.headers.update(fields)
        timeouts = request.extensions.get("timeout", {})
        if timeouts.get("read") is not None:
            request.extensions["timeout"] = timeouts | {"read": max(timeouts["read"], timeout)}
        response: Response = await self.runtime.send(self._inner, request)
        if response.status_code != 402:
            return response, Reply(response.status_code, response.headers)
        reply = await self.read_paywall(response)
        await self.discard(response)
        read = self._with_body(response, reply.body.content)
        read.request = self._request
        return read, reply

    async def hand_over(self, response: "Response", attempt: Attempt) -> "Response":
        response.extensions[_PAYMENT] = lambda: attempt.purchase.to_payment()
        response.extensions[_ATTEMPT] = attempt
        redirects.note_payment(self._request, response, attempt.purchase)
        if response.is_closed:  # Mock and caching transports answer from memory.
            await attempt.end(delivered=True)
        elif response.status_code < 400:
            delivery = Delivery(self.runtime, response.stream, attempt)
            response.stream = relay(self._library, delivery)
            if "content-encoding" in response.headers:
                watch_decoding(self._library, response, attempt)
        return response

    def narrowed(self, response: "Response", narrowed: Narrowed) -> "Response":
        rewritten = self._with_body(response, narrowed.content)
        for name, value in narrowed.fields.items():
            rewritten.headers.pop(name, None)
            if value is not None:
                rewritten.headers[name] = value
        return rewritten

    def error_response(self, document: dict[str, Any], payment: Payment | None) -> "Response":
        response: Response = self._library.Response(402, json=document)
        if payment:
            response.extensions[_PAYMENT] = lambda: payment
        return response

    async def _read_402(self, response: "Response") -> Body:
        # httpcore takes the read timeout from the request's extensions when the body begins.
        extensions, seconds = self._sent.extensions, limits.CHALLENGE_READ_SECONDS
        timeouts = extensions.get("timeout", {})
        extensions["timeout"] = timeouts | {"read": min(timeouts.get("read") or seconds, seconds)}
        try:
            deadline = time.monotonic() + seconds
            return await read_body(
                self._library, self.runtime, response, limits.CHALLENGE_BODY_BYTES, deadline
            )
        except BaseException as error:
            if not isinstance(error, GeneratorExit):
                await self.runtime.close(response)
            raise
        finally:
            extensions["timeout"] = timeouts

    def _copy(self) -> "Request":
        """A private request, so that a payment never reaches a redirect, a hook or a log."""
        request = self._request
        stream = relay(self._library, self._upload) if self._upload else request.stream
        copy = self._library.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=stream,
            extensions=request.extensions,
        )
        return cast("Request", copy)

    def _with_body(self, response: "Response", content: bytes) -> "Response":
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in _FRAMING]
        return cast("Response", self._library.Response(402, headers=headers, content=content))
