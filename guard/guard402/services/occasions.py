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
from guard402.store.sql import key_of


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
    last = _last_purchase(ledger, case)
    paid_at = cleared_at or (last.created_at if last else None)
    other = _other_terms(ledger, case, since=paid_at or 0)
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


def _last_purchase(ledger: SqlLedger, case: Case) -> Purchase | None:
    """The latest from this endpoint, whatever its query was."""
    request = case.request
    bare = request.origin + request.path
    found = ledger.payments.where(
        "kind = 'purchase' AND host = ? AND method = ? AND (url = ? OR SUBSTR(url, 1, ?) = ?)"
        " ORDER BY seq DESC LIMIT 1",
        *(request.host, request.method, bare, len(bare) + 1, f"{bare}?"),
    )
    return found[0] if found else None


def _other_terms(ledger: SqlLedger, case: Case, since: float) -> _Sighting | None:
    row = ledger.execute(
        "SELECT capture, fingerprint FROM quotes"
        " WHERE endpoint = ? AND digest <> ? AND last_seen >= ? ORDER BY seq DESC LIMIT 1",
        (key_of(case.request.endpoint), terms_digest(case.challenge), since),
    ).fetchone()
    return _Sighting(from_capture(load_json(row[0])), row[1]) if row else None
