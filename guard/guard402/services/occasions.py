"""Whether a purchase is an endpoint's first, and whether its terms have drifted.

Both count from the last payment. A baseline moves before any service is asked, so by that a
caller who was refused and tries again would show neither.
"""

from dataclasses import dataclass
from typing import NamedTuple

from guard402.checks.policy import HostPolicy
from guard402.checks.terms import other_changes, terms_digest
from guard402.protocol.addresses import canonical_address
from guard402.protocol.challenge import Challenge, from_capture
from guard402.protocol.encoding import load_json
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Case
from guard402.store.ledger import SqlLedger
from guard402.store.occasions import Occasions


@dataclass(frozen=True, slots=True)
class Occasion:
    first: bool = False
    drift: bool = False
    previous: Challenge | None = None  # what the terms moved from


class _Sighting(NamedTuple):
    challenge: Challenge
    fingerprint: str


def read_occasion(
    ledger: SqlLedger, case: Case, host: HostPolicy, cleared_at: float | None
) -> Occasion:
    """`cleared_at` stands in for the last payment where another payer signs."""
    past = Occasions(ledger.execute, ledger.now)
    last_id = past.last_purchase_id(case.request)
    last = ledger.payments.get(last_id) if last_id else None
    paid_at = cleared_at or (last.created_at if last else None)
    quote = past.other_terms(case.request, terms_digest(case.challenge), since=paid_at or 0)
    other = _Sighting(from_capture(load_json(quote[0])), quote[1]) if quote else None
    drift = bool(case.drift) or (other is not None and _moved(other, last, case, host))
    return Occasion(paid_at is None, drift, case.previous or (other.challenge if other else None))


def _moved(other: _Sighting, last: Purchase | None, case: Case, host: HostPolicy) -> bool:
    fingerprint, quote = case.request.fingerprint, case.quote
    if last is None:
        return other.fingerprint == fingerprint
    repriced = last.fingerprint == fingerprint and last.micros != quote.micros
    new_payee = canonical_address(last.pay_to) != quote.option.payee and not host.rotating_payee
    same_request = other.fingerprint == fingerprint
    changes = other_changes(other.challenge, case.challenge, same_request=same_request)
    return repriced or new_payee or bool(changes)
