"""The Held view: each waiting payment, with its old terms beside the new."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import takewhile
from typing import Any, NamedTuple

from guard402.facade import approvals
from guard402.facade.guard import Guard
from guard402.model import reasons
from guard402.model.addresses import canonical_address
from guard402.purchase.decision import Decision, price_of
from guard402.purchase.held_terms import DRIFT_RULES
from guard402.serving.console.paging import Page


class MarkedAddress(NamedTuple):
    """A look-alike address shares its two ends with the real one, so the rest is marked."""

    start: str
    different: str
    end: str


class HeldPayment(NamedTuple):
    hold: Decision
    shown: str  # An answer brings this back, and is taken only if the hold is still the same.
    price: str
    price_change: str  # such as "+50%"; empty if the price is as it was, or is the first
    old_payees: tuple[str, ...]  # only the one that is asked for, if it is among them
    new_payee: MarkedAddress | None  # None if the payee is a known one, or is the first
    is_lasting: bool  # whether an approval changes what the seller may ask from now on
    is_one_time: bool


def held_view(guard: Guard, query: Mapping[str, str]) -> dict[str, Any]:
    page = Page.asked_in(query, approvals.count_waiting(guard._store))
    holds = approvals.page_of_waiting(guard._store, page.size, page.offset)
    return {"page": page, "payments": [_held_payment(hold) for hold in holds]}


def _held_payment(hold: Decision) -> HeldPayment:
    rules = {finding.rule for finding in hold.findings}
    payee = hold.pay_to or ""
    same = tuple(p for p in hold.old_pay_to if canonical_address(p) == canonical_address(payee))
    marked = [] if same else [_marked(old, payee) for old in hold.old_pay_to]
    return HeldPayment(
        hold=hold,
        shown=approvals.shown_digest(hold),
        price=price_of(hold),
        price_change=_price_change(hold.old_usd, hold.usd),
        old_payees=same or hold.old_pay_to,
        new_payee=min(marked, key=lambda address: len(address.different), default=None),
        is_lasting=bool(rules & DRIFT_RULES),
        is_one_time=reasons.APPROVE_ABOVE.slug in rules,
    )


def _price_change(old: Decimal | None, new: Decimal | None) -> str:
    if old is None or new is None or old == new:
        return ""
    if not old:
        return "was free"
    percent = (new - old) * 100 / old
    return f"{percent:+,.{0 if abs(percent) >= 10 else 1}f}%"


def _marked(old: str, new: str) -> MarkedAddress:
    before, after = canonical_address(old), canonical_address(new)
    start = _shared_length(before, after)
    end = len(new) - _shared_length(before[start:][::-1], after[start:][::-1])
    return MarkedAddress(new[:start], new[start:end], new[end:])


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
