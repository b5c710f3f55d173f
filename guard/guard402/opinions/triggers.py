"""Works out whether a purchase is an endpoint's first, and whether its terms have drifted.

Both are measured from the last payment, not from the baseline. The baseline is updated before any
service is asked, so a caller who was refused could otherwise retry without an opinion.
"""

from dataclasses import dataclass
from typing import NamedTuple

from guard402.dialects.challenge import from_capture
from guard402.model import limits
from guard402.model.addresses import canonical_address
from guard402.model.challenge import Challenge
from guard402.model.encoding import load_json
from guard402.model.request import RequestFacts
from guard402.policy.drift.terms import other_changes, terms_digest
from guard402.policy.settings import HostPolicy
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Case
from guard402.store.ledger import SqlLedger
from guard402.store.sql import Table, key_of


@dataclass(frozen=True, slots=True)
class Triggers:
    """Which of the conditions in a service's `when` setting this purchase meets."""

    first: bool = False
    drift: bool = False
    previous: Challenge | None = None  # the challenge before the terms changed


class _EarlierQuote(NamedTuple):
    challenge: Challenge
    fingerprint: str


def read_triggers(
    ledger: SqlLedger, case: Case, host: HostPolicy, cleared_at: float | None
) -> Triggers:
    """Reads the triggers. With `check_only`, `cleared_at` replaces the last payment's time."""
    queries = TriggerQueries(ledger.transaction)
    last_id = queries.last_purchase_id(case.request)
    last = ledger.payments.get(last_id) if last_id else None
    paid_at = cleared_at or (last.created_at if last else None)
    quote = queries.other_terms(case.request, terms_digest(case.challenge), since=paid_at or 0)
    other = _EarlierQuote(from_capture(load_json(quote[0])), quote[1]) if quote else None
    drift = bool(case.drift) or (other is not None and _moved(other, last, case, host))
    return Triggers(paid_at is None, drift, case.previous or (other.challenge if other else None))


def _moved(other: _EarlierQuote, last: Purchase | None, case: Case, host: HostPolicy) -> bool:
    fingerprints, quote = case.request.fingerprints, case.quote
    if last is None:
        return other.fingerprint in fingerprints
    repriced = last.fingerprint in fingerprints and last.micros != quote.micros
    new_payee = canonical_address(last.pay_to) != quote.option.payee and not host.rotating_payee
    same_request = other.fingerprint in fingerprints
    changes = other_changes(other.challenge, case.challenge, same_request=same_request)
    return repriced or new_payee or bool(changes)


_OF_ENDPOINT = (
    "kind = 'purchase' AND host = ? AND method = ? AND (url = ? OR SUBSTR(url, 1, ?) = ?)"
)


class TriggerQueries(Table):
    """The store's queries about an endpoint's earlier purchases and quotes."""

    def last_purchase_id(self, request: RequestFacts) -> str | None:
        """Returns the id of the latest purchase from this endpoint, with any query.

        An index by endpoint would slow every payment. The search uses the index by expiry instead,
        and stops at the time of the endpoint's first quote.
        """
        since = self._quoted_since(request)
        if since is None:
            return None
        bare = request.origin + request.path
        endpoint = (request.host, request.method, bare, len(bare) + 1, f"{bare}?")
        # The last to expire need not be the last that was made.
        payment_id: str | None = self._value(
            f"SELECT id FROM payments WHERE {_OF_ENDPOINT} AND seq >= (SELECT seq FROM payments"
            f" WHERE {_OF_ENDPOINT} AND expires_at >= ? ORDER BY expires_at DESC LIMIT 1)"
            " ORDER BY seq DESC LIMIT 1",
            *(*endpoint, *endpoint, since),
        )
        return payment_id

    def other_terms(
        self, request: RequestFacts, digest: str, since: float
    ) -> tuple[str, str] | None:
        """Returns the capture and request fingerprint of the latest quote with other terms."""
        row = self._row(
            "SELECT capture, fingerprint FROM quotes"
            " WHERE endpoint = ? AND digest <> ? AND last_seen >= ? ORDER BY seq DESC LIMIT 1",
            *(key_of(request.endpoint), digest, since),
        )
        return (row[0], row[1]) if row else None

    def _quoted_since(self, request: RequestFacts) -> float | None:
        """Returns when the endpoint was first quoted. None means never, so it was never paid."""
        count, *times = self._row(
            "SELECT COUNT(*), MIN(first_seen), MIN(last_seen) FROM quotes WHERE endpoint = ?",
            key_of(request.endpoint),
        )
        if count >= limits.QUOTES_PER_ENDPOINT:
            return 0  # Older ones may have been dropped.
        return min(times) if count else None  # The clock may have been set back.
