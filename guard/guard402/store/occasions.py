"""What an endpoint was last paid, and what else it has asked since."""

from guard402.protocol import limits
from guard402.protocol.request import RequestFacts
from guard402.store.sql import Table, key_of

_OF_ENDPOINT = (
    "kind = 'purchase' AND host = ? AND method = ? AND (url = ? OR SUBSTR(url, 1, ?) = ?)"
)


class Occasions(Table):
    def last_purchase_id(self, request: RequestFacts) -> str | None:
        """Of the latest from this endpoint, whatever its query was.

        An index by endpoint would cost every payment, so the one by expiry bounds the search: it
        never reads further back than the endpoint's first quote.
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
        """The capture and request fingerprint of the latest quote whose terms are not `digest`."""
        row = self._run(
            "SELECT capture, fingerprint FROM quotes"
            " WHERE endpoint = ? AND digest <> ? AND last_seen >= ? ORDER BY seq DESC LIMIT 1",
            *(key_of(request.endpoint), digest, since),
        ).fetchone()
        return (row[0], row[1]) if row else None

    def _quoted_since(self, request: RequestFacts) -> float | None:
        """Each payment is booked with its quote, so an endpoint with none was never paid."""
        count, *times = self._run(
            "SELECT COUNT(*), MIN(first_seen), MIN(last_seen) FROM quotes WHERE endpoint = ?",
            key_of(request.endpoint),
        ).fetchone()
        if count >= limits.QUOTES_PER_ENDPOINT:
            return 0  # Older ones may have been dropped.
        return min(times) if count else None  # Both, in case the clock was set back.
