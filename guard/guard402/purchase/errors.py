"""The two ways that a purchase ends without content."""

from collections.abc import Sequence
from typing import Any

from guard402.checks.finding import Finding
from guard402.protocol.errors import GuardError
from guard402.protocol.money import format_dollars
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Payment, Purchase

_OTHER_FINDINGS_SHOWN = 3


class PaymentRefused(GuardError):
    """Nothing was sent for this challenge. `paid` has any fee or earlier hop that was."""

    def __init__(
        self, decision: Decision, paid: Sequence[Purchase] = (), *, signed: bool = False
    ) -> None:
        first, *others = decision.findings
        lines = [f"Refused to pay {decision.endpoint.partition('://')[2]}: {_clause(first)}."]
        others = [finding for finding in others if finding.blocking]
        lines += [_also(finding) for finding in others[:_OTHER_FINDINGS_SHOWN]]
        lines += map(_already_paid, paid)
        super().__init__(first.rule, "\n".join(lines), _fix(decision, signed, bool(paid)))
        self.decision = decision
        self.findings = decision.findings
        self.paid = tuple(purchase.to_payment() for purchase in paid)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "id": self.decision.id,
            "findings": [finding.to_json() for finding in self.findings],
            "paid": [payment.id for payment in self.paid],
        }


class PaymentFailed(GuardError):
    """The seller answered a payment with a 402. The message says whether money may have moved."""

    def __init__(self, code: str, message: str, fix: str, payment: Payment, response: Any) -> None:
        super().__init__(code, message, fix)
        self.payment = payment
        self.response = response

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"payment": self.payment.to_json()}


def _clause(finding: Finding) -> str:
    return f"{finding.message} ({finding.rule})"


def _also(finding: Finding) -> str:
    where = "" if finding.option is None else f", in option {finding.option}"
    return f"Also{where}: {_clause(finding)}."


def _already_paid(purchase: Purchase) -> str:
    what = "A fee" if purchase.kind == "fee" else "An earlier payment"
    return (
        f"{what} of {format_dollars(purchase.micros)} was sent to {purchase.host} ({purchase.id})."
    )


def _fix(decision: Decision, signed: bool, paid: bool) -> str:
    nothing = f"Nothing {'more ' if paid else ''}was {'sent' if signed else 'signed'}."
    if decision.id is None:
        return f"{nothing} {decision.findings[0].fix}"
    fixes = [finding.fix for finding in decision.findings if finding.blocking]
    return "\n".join([f"{nothing} To accept these terms: guard402 approve {decision.id}", *fixes])
