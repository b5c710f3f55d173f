"""The refusal to send a payment, and what it tells the user."""

from collections.abc import Sequence
from typing import Any

from guard402.model.errors import GuardError
from guard402.model.findings import Finding
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Purchase, cost_of

_OTHER_FINDINGS_SHOWN = 3


class PaymentRefused(GuardError):
    """The guard sent no payment for this challenge.

    Attributes:
        code: The slug of the deciding finding, as `guard402 rules` lists it.
        decision: The decision. For a hold, its `id` is what `Guard.approve` takes.
        findings: Every reason, with the deciding one first.
        paid: The payments that this request did send: a fee, or an earlier attempt or hop.
    """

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
        """Returns the error as JSON, with a hold's `id`, the `findings` and the ids in `paid`."""
        return super().to_json() | {
            "id": self.decision.id,
            "findings": [finding.to_json() for finding in self.findings],
            "paid": [payment.id for payment in self.paid],
        }


def _clause(finding: Finding) -> str:
    return f"{finding.message} ({finding.rule})"


def _also(finding: Finding) -> str:
    where = "" if finding.option is None else f", in option {finding.option}"
    return f"Also{where}: {_clause(finding)}."


def _already_paid(purchase: Purchase) -> str:
    what = "A fee" if purchase.kind == "fee" else "An earlier payment"
    cost = cost_of(purchase.to_payment())
    sent = f"{what} of {cost} was sent to {purchase.host} ({purchase.id})."
    if purchase.kind == "fee" or purchase.keyed:
        return sent
    # The fix may be to wait, for a budget or for a person, and the purchase does not wait.
    is_closed = purchase.delivered or purchase.closed_at is not None
    return f"{sent} A repeat {'' if is_closed else 'after retry_window '}pays again."


def _fix(decision: Decision, signed: bool, paid: bool) -> str:
    nothing = f"Nothing {'more ' if paid else ''}was {'sent' if signed else 'signed'}."
    if decision.id is None:
        return f"{nothing} {decision.findings[0].fix}"
    fixes = [finding.fix for finding in decision.findings if finding.blocking]
    return "\n".join([f"{nothing} To accept these terms: guard402 approve {decision.id}", *fixes])
