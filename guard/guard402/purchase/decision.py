"""What the guard made of a challenge, as approvers, alerts and `Guard.check` show it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from guard402.model.findings import Finding
from guard402.model.json_form import AtomicUnits, JsonForm
from guard402.model.money import format_price, to_decimal
from guard402.model.option import METERED
from guard402.model.times import iso
from guard402.policy.screening import Quote

Verdict = Literal["pay", "hold", "refuse"]


@dataclass(frozen=True, slots=True)
class Decision(JsonForm):
    """What the guard makes of one challenge.

    The terms, from `scheme` to `pay_to`, are those of the chosen option. They are None when no
    option is acceptable. For a metered call, `amount` and `usd` are a ceiling.

    Attributes:
        verdict: `pay`, `hold` for approval, or `refuse`.
        endpoint: The method and the URL without its query.
        findings: The reasons, with the deciding one first.
        id: The id of a hold, which `Guard.approve` and `Guard.deny` take.
        scheme: The option's payment scheme.
        network: The network's CAIP-2 id.
        asset: The token's address.
        symbol: The token's name, such as "USDC".
        amount: The price, in the token's smallest unit.
        usd: The price, in dollars.
        pay_to: The address that would be paid.
        agent: The agent that asked, if the call named one.
        run: The id of the call's run, if any.
        task: The call's task label, if any.
        request: The endpoint with its query, in which possible secrets are hidden.
        old_usd: For a hold, the price that this one was compared with, if any.
        old_pay_to: For a hold, the payees that this one was compared with.
        held_at: When the hold was first met.
        times_met: How many calls have met the hold.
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
    agent: str | None = None
    run: str | None = None
    task: str | None = None
    request: str | None = None
    old_usd: Decimal | None = None
    old_pay_to: tuple[str, ...] = ()
    held_at: datetime | None = None
    times_met: int = field(default=0, compare=False)  # It is the same hold each time.

    @property
    def code(self) -> str | None:
        """The slug of the deciding finding, or None if the verdict is `pay`."""
        return None if self.verdict == "pay" else self.findings[0].rule


def decide(
    verdict: Verdict, endpoint: str, findings: Iterable[Finding], quote: Quote | None = None
) -> Decision:
    if quote is None:
        return Decision(verdict, endpoint, tuple(findings))
    return Decision(
        verdict,
        endpoint,
        tuple(findings),
        scheme=quote.option.scheme,
        network=quote.asset.network,
        asset=quote.asset.address,
        symbol=quote.asset.symbol,
        amount=quote.amount,
        usd=to_decimal(quote.micros),
        pay_to=quote.option.pay_to,
    )


def price_of(decision: Decision) -> str:
    """Such as "$0.01", or "up to $0.50". The decision must have terms."""
    assert decision.usd is not None
    return format_price(decision.usd, decision.scheme == METERED)


def booked_to(decision: Decision) -> str:
    """Such as "agent scout, run job-7". Empty if it is booked to nobody."""
    parts = {"agent": decision.agent, "run": decision.run, "task": decision.task}
    return ", ".join(f"{what} {name}" for what, name in parts.items() if name)


@dataclass(frozen=True, slots=True)
class Alert(JsonForm):
    """Something that an operator should know. It never holds the values of a query.

    Attributes:
        code: The slug of the rule or reason, as `guard402 rules` lists it.
        endpoint: The method and the URL without its query.
        message: What happened.
        fix: What to do next.
        hold_id: The id to approve, if the payment is held.
        fields: For drift, the grade of each field, as `guard402 diff` gives it.
        at: When it was raised.
        agent: Whose call raised it, if it named an agent.
        hold: If the payment is held: who asked for what, on which terms, and how often.
    """

    code: str
    endpoint: str
    message: str
    fix: str = ""
    hold_id: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    agent: str | None = None
    hold: Decision | None = None

    def __str__(self) -> str:
        text = f"{self.endpoint}: {self.message} ({self.code})."
        if self.hold:
            text += f" {_about(self.hold)}"
        elif self.agent:
            text += f" Asked by agent {self.agent}."
        return text + (f" To accept it: guard402 approve {self.hold_id}" if self.hold_id else "")


def _about(hold: Decision) -> str:
    assert hold.held_at
    who = booked_to(hold)
    times = "once," if hold.times_met == 1 else f"{hold.times_met} times, first"
    return (
        f"Held: {price_of(hold)} to {hold.pay_to}{who and f', for {who}'}. "
        f"Met {times} at {iso(hold.held_at)}."
    )
