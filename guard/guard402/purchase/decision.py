"""What the guard made of a challenge, as approvers, alerts and `Guard.check` show it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from guard402.model.findings import Finding
from guard402.model.json_form import AtomicUnits, JsonForm
from guard402.model.money import to_decimal
from guard402.policy.screening import Quote

Verdict = Literal["pay", "hold", "refuse"]


@dataclass(frozen=True, slots=True)
class Decision(JsonForm):
    """What the guard makes of one challenge.

    The terms, from `scheme` to `pay_to`, are those of the chosen option. They are None when no
    option is acceptable.

    Attributes:
        verdict: `pay`, `hold` for approval, or `refuse`.
        endpoint: The method and the URL without its query.
        findings: The reasons, with the deciding one first.
        id: The id of a hold, which `Guard.approve` takes.
    """

    _also_json = ("code",)

    verdict: Verdict
    endpoint: str
    findings: tuple[Finding, ...]
    id: str | None = None
    scheme: str | None = None
    network: str | None = None
    asset: str | None = None
    symbol: str | None = None
    amount: AtomicUnits | None = None
    usd: Decimal | None = None
    pay_to: str | None = None

    @property
    def code(self) -> str | None:
        """The slug of the deciding finding, or None if the verdict is `pay`."""
        return None if self.verdict == "pay" else self.findings[0].rule


def decide(
    verdict: Verdict,
    endpoint: str,
    findings: Iterable[Finding],
    quote: Quote | None = None,
    hold_id: str | None = None,
) -> Decision:
    if quote is None:
        return Decision(verdict, endpoint, tuple(findings))
    return Decision(
        verdict,
        endpoint,
        tuple(findings),
        hold_id,
        scheme=quote.option.scheme,
        network=quote.asset.network,
        asset=quote.asset.address,
        symbol=quote.asset.symbol,
        amount=quote.amount,
        usd=to_decimal(quote.micros),
        pay_to=quote.option.pay_to,
    )


@dataclass(frozen=True, slots=True)
class Alert(JsonForm):
    """Something that an operator should know. It never holds the values of a query.

    Attributes:
        code: The slug of the rule or reason, as `guard402 rules` lists it.
        fix: What to do next.
        hold_id: The id to approve, if the payment is held.
        fields: For drift, the grade of each field, as `guard402 diff` gives it.
    """

    code: str
    endpoint: str
    message: str
    fix: str = ""
    hold_id: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __str__(self) -> str:
        approve = f" To accept it: guard402 approve {self.hold_id}" if self.hold_id else ""
        return f"{self.endpoint}: {self.message} ({self.code}).{approve}"
