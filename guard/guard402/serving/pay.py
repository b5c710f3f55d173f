"""`guard402 pay`: checks a request given as curl-like flags, and sends it through a guard."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import httpx

from guard402.dialects.http import PAYMENT_HEADERS
from guard402.facade.agent import Agent
from guard402.facade.config import policy_capped_at
from guard402.facade.guard import Guard
from guard402.facade.roster import payer_named
from guard402.facade.run import Run
from guard402.model import limits
from guard402.model.challenge import SIGN_IN_HEADER
from guard402.model.errors import GuardError, InputError
from guard402.model.money import parse_dollars, to_decimal
from guard402.model.redaction import payment_secrets, redacted, request_secrets
from guard402.serving.curl import Message

DEFAULT_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, slots=True, repr=False)
class PayRequest:
    """One request of `guard402 pay`, and how to pay for it."""

    message: Message
    follow: bool
    timeout: float | None  # the longest silence
    max_time: float | None  # for the whole exchange
    most: str | None  # the cap in dollars, from `--max`
    agent: str | None
    run: str | None
    task: str | None
    config: Path | None

    def __post_init__(self) -> None:
        if self.task is not None and not (self.run or self.agent):
            raise InputError("usage", "--task labels a payment, so it needs --run or --agent.")
        for flag, seconds in (("--timeout", self.timeout), ("-m", self.max_time)):
            if seconds is not None and not 0 < seconds <= limits.LONGEST_PAY_TIMEOUT_SECONDS:
                raise InputError("usage", f"{flag} is over 0 seconds, and a day at most.")
        self._cap()

    @property
    def host(self) -> str:
        return self.message.url.host

    def _cap(self) -> Decimal | None:
        return None if self.most is None else to_decimal(parse_dollars(self.most))

    @contextmanager
    def payer(self, **overrides: Any) -> Iterator[Guard | Agent | Run]:
        """Opens the config's guard with this request's cap, and yields whoever is to pay."""
        policy = policy_capped_at(self.config, self._cap())
        if seconds := self.timeout or self.max_time:
            overrides["paid_timeout"] = seconds
        with Guard.from_config(self.config, policy=policy, **overrides) as guard:
            payer = payer_named(guard, self.agent, self.run)
            with guard.scope(task=self.task):
                yield payer

    @contextmanager
    def response(
        self, payer: Guard | Agent | Run | None, **extensions: Any
    ) -> Iterator[httpx.Response]:
        """Yields the response with its body unread. With no payer, a 402 comes back unpaid."""
        try:
            with payer.wrap(self._client()) if payer else self._client() as client:
                method, url, headers, body = self.message
                request = client.build_request(method, url, headers=headers, content=body)
                request.extensions.update(extensions)
                with closing(client.send(request, stream=True)) as response:
                    yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"{str(error).rstrip('.') or 'no detail'} ({type(error).__name__})"
            message = f"The request to {self.host} failed: {cause}."
            raise GuardError("request_failed", message) from error

    def _client(self) -> httpx.Client:
        timeout = self.timeout or self.max_time or DEFAULT_TIMEOUT_SECONDS
        try:
            return httpx.Client(timeout=timeout, follow_redirects=self.follow)
        except (ValueError, ImportError, httpx.InvalidURL):
            message = "The proxy in the environment cannot be used."
            fix = 'Check HTTPS_PROXY and ALL_PROXY. SOCKS needs: pip install "httpx[socks]"'
            raise InputError("bad_proxy", message, fix) from None


class SentPayments:
    """Notes each payment header that goes out. Pass `trace` as httpx's extension of that name."""

    def __init__(self) -> None:
        self._headers: list[str] = []
        self._sign_ins: list[str] = []  # as secret as a payment, though they cost nothing

    def __bool__(self) -> bool:
        return bool(self._headers)

    def trace(self, step: str, details: dict[str, Any]) -> None:
        if step.endswith("send_request_headers.started"):
            headers = httpx.Headers(details["request"].headers)
            self._headers += filter(None, map(headers.get, PAYMENT_HEADERS.values()))
            self._sign_ins += headers.get_list(SIGN_IN_HEADER)

    def redacted(self, request: PayRequest, text: str) -> str:
        """Cuts the payments and the request's secrets from `text`, in case a seller echoes them."""
        secrets = request_secrets(str(request.message.url), dict(request.message.headers.items()))
        return redacted(text, chain(secrets, *map(payment_secrets, self._headers + self._sign_ins)))
