"""Makes one paid fetch for a model. The model chooses the request, so none of it is trusted."""

import re
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal

import anyio
import httpx

from guard402.clients.binding import Binding, HasBinding
from guard402.clients.http.paid import payment_of, retry_advice_on, undo_delivery
from guard402.clients.httpx.watched import expect_whole_read
from guard402.clients.wrap import wrap
from guard402.dialects.http import PAYMENT_HEADERS
from guard402.io.body import Body, read_body
from guard402.io.destinations import Destinations
from guard402.io.http import USER_AGENT
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.model.challenge import SIGN_IN_HEADER
from guard402.model.errors import GuardError, InputError
from guard402.model.redaction import payment_secrets, redacted
from guard402.model.text import excerpt, quoted
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.failure import PaymentFailed
from guard402.purchase.payment import Payment
from guard402.sellers.prober import Target
from guard402.serving.notes import advice_after, demand_note, payment_note
from guard402.serving.response_headers import safe_headers

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")

_HEADER_LINE = re.compile(r"[\w!#$%&'*+.^`|~-]+\0[ -~]*", re.ASCII)
# These would address another site, reframe the request, or pay around the guard.
_OWN_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "upgrade"}
_OWN_HEADERS |= {name.lower() for name in PAYMENT_HEADERS.values()}
_DEFAULT_HEADERS = USER_AGENT | {"accept-encoding": "identity"}


@dataclass(frozen=True, slots=True)
class Fetched:
    status: int
    redirected_to: str | None
    content_type: str
    headers: dict[str, str]
    content: bytes
    cut_short: bool
    payment: Payment | None
    retry_advice: str | None  # what it costs to repeat a paid call that failed
    demand: str | None  # what the seller asks for, if that is not an x402 payment


@dataclass(frozen=True, slots=True)
class CappedPayer:
    """A payer with one more cap on the price."""

    payer: HasBinding
    max_price: Decimal | None

    @property
    def _own_agent(self) -> str | None:
        return self.payer._own_agent

    def _binding(self) -> Binding:
        binding = self.payer._binding()
        return replace(binding, attribution=replace(binding.attribution, max_price=self.max_price))


class AgentFetch:
    """One fetch. It has an HTTP client of its own, so that no cookie passes to the next fetch.

    A paid answer stays undecided after `run`, until `deliver` or `undo_delivery`.
    """

    def __init__(
        self, payer: HasBinding, destinations: Destinations, transport: httpx.AsyncBaseTransport
    ) -> None:
        """`transport` must keep to `destinations`, for redirects too."""
        self._payer, self._destinations = payer, destinations
        self._wire = _Wire(transport)
        self._response: httpx.Response | None = None  # of the latest hop

    async def run(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Fetched:
        """Sends the request, pays if need be, and follows redirects. It raises only GuardError."""
        method, target = _checked_method(method), Target(url.strip(), "POST", body)
        given = _DEFAULT_HEADERS | target.headers | _checked_headers(headers)
        self._destinations.check_url(target.url)
        client = httpx.AsyncClient(
            transport=self._wire, trust_env=False, timeout=limits.TOOL_SILENCE_SECONDS
        )
        paid_timeout = self._payer._binding().ports.paid_timeout
        try:
            async with wrap(self._payer, client):
                request = client.build_request(method, target.url, headers=given, content=body)
                with anyio.fail_after(limits.TOOL_FETCH_SECONDS + paid_timeout):
                    return await self._follow(client, request)
        except (PaymentRefused, PaymentFailed):
            raise  # They say what was paid.
        except GuardError as error:
            raise GuardError(error.code, error.message + self._cost(error), error.fix) from None
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, _Interrupted) as error:
            cause = excerpt(self.redacted(str(error)), 200) or type(error).__name__
            message = f"The request failed: {cause}.{self._cost(error)}"
            raise GuardError("request_failed", message) from None

    async def deliver(self) -> None:
        if self._response is not None and not self._response.is_closed:
            await self._response.aclose()

    async def undo_delivery(self) -> None:
        """For content that will never reach the model, so that a repeat is the same purchase."""
        if self._response is not None:
            try:
                await self.drop_answer()
            finally:
                await undo_delivery(self._response)

    async def drop_answer(self) -> None:
        """Closes any answer that is still open, as undelivered."""
        if self._response is not None and not self._response.is_closed:
            with suppress(_Interrupted):
                async with aclosing(self._response):
                    raise _Interrupted

    def redacted(self, text: str) -> str:
        """Cuts our payments and sign-ins from `text`, whose reader could use an echoed one."""
        text = redacted(text, self._wire.secrets, "[payment removed]")
        return redacted(text, self._wire.sign_ins, "[sign-in removed]")

    async def _follow(self, client: httpx.AsyncClient, request: httpx.Request) -> Fetched:
        # By hand, since httpx would read each redirect's body with no limit.
        for hop in range(limits.REDIRECTS + 1):
            response = self._response = await client.send(request, stream=True)
            # Without its `next_request`, the guard takes a redirect for one that is followed.
            next_request, response.next_request = response.next_request, None
            if next_request is None:
                return self._fetched(response, await _read(response), is_redirected=hop > 0)
            await response.aclose()
            request = next_request
        await self.undo_delivery()
        raise httpx.TooManyRedirects(f"it redirects more than {limits.REDIRECTS} times")

    def _fetched(self, response: httpx.Response, body: Body, *, is_redirected: bool) -> Fetched:
        url = excerpt(self.redacted(str(response.url)), limits.PROBE_URL_CHARACTERS)
        return Fetched(
            status=response.status_code,
            redirected_to=url if is_redirected else None,
            content_type=excerpt(self.redacted(response.headers.get("content-type", ""))),
            headers=safe_headers(response.headers, self.redacted),
            # Latin-1 keeps every byte, so content that is not text comes through whole.
            content=self.redacted(body.content.decode("latin-1")).encode("latin-1"),
            cut_short=body.problem is not None,
            payment=_once_delivered(response),
            retry_advice=retry_advice_on(response),
            demand=demand_note(response, body.content),
        )

    def _cost(self, error: BaseException) -> str:
        if note := payment_note(error):
            return f"\n{note}"
        if self._wire.secrets:
            return f"\nA payment was sent. {advice_after(error, self._response)}"
        return ""


class _Interrupted(BaseException):
    """Not an Exception, so that the guard sees an interrupted read and keeps the purchase open."""


class _Wire(httpx.AsyncBaseTransport):
    """Notes each payment and sign-in that goes out, to cut it from whatever the seller says."""

    def __init__(self, inner: httpx.AsyncBaseTransport) -> None:
        self._inner = inner
        self.secrets: list[str] = []
        self.sign_ins: list[str] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        for header in filter(None, map(request.headers.get, PAYMENT_HEADERS.values())):
            self.secrets += payment_secrets(header)
        self.sign_ins += payment_secrets(request.headers.get(SIGN_IN_HEADER, ""))
        return await self._inner.handle_async_request(request)

    async def aclose(self) -> None:
        await self._inner.aclose()


def _once_delivered(response: httpx.Response) -> Payment | None:
    """The payment as it will stand once the model has this answer."""
    payment = payment_of(response)
    if payment is None or response.status_code >= 400:
        return payment
    is_only_accepted = payment.http_status == 202 and payment.state == "exposed"
    return replace(payment, delivered=not is_only_accepted)


async def _read(response: httpx.Response) -> Body:
    """Reads a body up to our limits. One that we cut counts as delivered; a broken one raises."""
    expect_whole_read(response)
    deadline = time.monotonic() + limits.TOOL_BODY_SECONDS
    body = await read_body(httpx, ASYNC, response, limits.TOOL_ANSWER_BYTES, deadline)
    if body.error is not None:
        raise body.error
    if body.problem == "undecodable":
        raise _Interrupted("the body cannot be decompressed")
    body.content = body.content[: limits.TOOL_ANSWER_BYTES]
    return body


def _checked_method(method: str) -> str:
    if (name := method.strip().upper()) not in METHODS:
        message = f"The method is one of {', '.join(METHODS)}, not {quoted(method)}."
        raise InputError("bad_method", message)
    return name


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    given = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in given.items():
        if not _HEADER_LINE.fullmatch(f"{name}\0{value}"):
            raise InputError("bad_header", f"The header {quoted(name)} must be one line of ASCII.")
        if name in _OWN_HEADERS:
            raise InputError("bad_header", f"guard402 sets {quoted(name)} itself. Leave it out.")
    return given
