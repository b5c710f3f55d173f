"""The `[opinions]` table of the config. Nothing here loads a service's client."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from guard402.model import limits
from guard402.model.money import parse_dollars, to_decimal
from guard402.model.request import describe_request
from guard402.model.settings import Cap, LowerCase, OneOrMany, Settings

_BASE_URL = re.compile(r"(?i)https?://[^\s/?#@\\]+(/[^\s?#]*)?")


def _base_url(text: str) -> str:
    service = describe_request("GET", text) if _BASE_URL.fullmatch(text) else None
    if service is None or not (service.scheme == "https" or service.is_loopback):
        raise ValueError("It must be an https URL, or http on loopback, with no login or query.")
    return text.rstrip("/")


def _payee(text: str) -> str | None:
    # This is imported here, so that reading a config does not load the sellers package.
    from guard402.sellers.expectations import Expected

    return Expected(pay_to=text).pay_to


DollarAmount = Annotated[Decimal, BeforeValidator(lambda value: to_decimal(parse_dollars(value)))]
Trigger = Annotated[Literal["always", "first", "drift"], LowerCase]


class ServiceSettings(Settings):
    """One service's settings. A purchase asks the service only if `when` or `above` is set."""

    when: Annotated[tuple[Trigger, ...], OneOrMany] = ()
    above: Cap = None
    url: Annotated[str, AfterValidator(_base_url)] | None = None
    pay_to: Annotated[str, AfterValidator(_payee)] | None = None

    @property
    def in_flow(self) -> bool:
        return bool(self.when) or self.above is not None


class SecondOpinions(Settings):
    """Which hosted services a purchase asks, and when. This is the config's `[opinions]` table.

    Each service's settings are a dict of `when`, `above`, `url` and `pay_to`:
    see docs/reference/services.md.

    Attributes:
        agent: The settings of 402xAgent.
        readiness: The settings of the readiness preflight.
        quote_diff: The settings of the quote-diff service.
        reconcile: The settings of the reconciliation service, which no purchase asks.
        if_no_answer: Whether a purchase goes on or is refused when a service gives no opinion.
        daily_fees: The cap on all fees in a rolling day, in dollars.
        send_query: Whether a service may see a request's query.
        wait_seconds: How long to wait for each response from a service.

    Raises:
        InputError: A setting is unknown or invalid.
    """

    agent: ServiceSettings = Field(default_factory=ServiceSettings)
    readiness: ServiceSettings = Field(default_factory=ServiceSettings)
    quote_diff: ServiceSettings = Field(default_factory=ServiceSettings)
    reconcile: ServiceSettings = Field(default_factory=ServiceSettings)
    if_no_answer: Annotated[Literal["continue", "refuse"], LowerCase] = "continue"
    daily_fees: DollarAmount = Decimal("0.50")
    send_query: bool = False
    wait_seconds: Annotated[float, Field(gt=0, le=limits.LONGEST_OPINION_WAIT_SECONDS)] = 20

    if TYPE_CHECKING:  # A service's settings may be given as a dict.

        def __init__(self, /, **settings: Any) -> None: ...

    @model_validator(mode="after")
    def _asks_only_what_can_answer(self) -> Self:
        if self.reconcile.in_flow:
            raise ValueError("reconcile: It judges a finished run, so it has no `when` or `above`.")
        if self.quote_diff.above is not None or set(self.quote_diff.when) - {"drift"}:
            raise ValueError('quote_diff: It compares two quotes, so it has only when = "drift".')
        if self.quote_diff.in_flow and self.quote_diff.url is None:
            raise ValueError("quote_diff: Its host is unpublished, so it needs a `url`.")
        return self

    @property
    def in_flow(self) -> bool:
        """Whether any purchase may ask a service."""
        return self.agent.in_flow or self.readiness.in_flow or self.quote_diff.in_flow
