"""What the guard made of a challenge, as approvers, alerts and `Guard.check` show it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from guard402.model.findings import Finding
from guard402.model.money import to_decimal
from guard402.model.times import iso
from guard402.policy.screening import Quote

Verdict = Literal["pay", "hold", "refuse"]


@dataclass(frozen=True, slots=True)
class Decision:
    """The terms are those of the chosen option, and None when no option is acceptable."""

    verdict: Verdict
    endpoint: str
    findings: tuple[Finding, ...]  # the deciding one first
    id: str | None = None  # of a hold, for `guard402 approve`
    scheme: str | None = None
    network: str | None = None
    asset: str | None = None
    symbol: str | None = None
    amount: int | None = None
    usd: Decimal | None = None
    pay_to: str | None = None

    @property
    def code(self) -> str | None:
        return None if self.verdict == "pay" else self.findings[0].rule

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {
            "code": self.code,
            "findings": [finding.to_json() for finding in self.findings],
            "amount": self.amount and str(self.amount),
            "usd": self.usd and str(self.usd),
        }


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
class Alert:
    """Something an operator should know. It never holds query values."""

    code: str
    endpoint: str
    message: str
    fix: str = ""
    hold_id: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)  # for drift: each field's grade
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __str__(self) -> str:
        approve = f" To accept it: guard402 approve {self.hold_id}" if self.hold_id else ""
        return f"{self.endpoint}: {self.message} ({self.code}).{approve}"

    def to_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__slots__}
        return values | {"fields": dict(self.fields), "at": iso(self.at)}
