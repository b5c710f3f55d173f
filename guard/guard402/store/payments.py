"""The `payments` table."""

from collections.abc import Sequence
from typing import Any

from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.model.request import RequestFacts
from guard402.policy.budgets import Scope
from guard402.purchase.payment import IDLE_WINDOWS, Purchase
from guard402.store.selection import Selection
from guard402.store.spend_totals import SpendTotals
from guard402.store.sql import Table, Transaction, placeholders
from guard402.store.tallies import OPEN_CEILING, Tallies, in_scope, window_start

_COLUMNS = ", ".join(Purchase._fields)
# A listing has no use for the signed bytes, which are most of a row.
_LISTED_COLUMNS = _COLUMNS.replace("header", "''")
_INSERT = f"INSERT INTO payments ({_COLUMNS}) VALUES ({placeholders(len(Purchase._fields))})"
_BY_IDENTITY = "identity = ? AND (delivered = 0 OR keyed = 1)"  # as the index has it
# Takes the identity that release 0.1.0 would have stored, and then today's, twice.
_OF_REQUEST = (
    "identity IN (?, ?) AND (delivered = 0 OR keyed = 1) AND (identity = ? OR store_format < 5)"
)
_REBUYS = f"(SELECT COUNT(*) FROM payments WHERE {_OF_REQUEST} AND closed_at BETWEEN ? AND ?)"
# Both expressions are those of the index payments_by_origin.
_AGENT_AT = (
    "SELECT COALESCE(agent, '') FROM payments WHERE"
    " substr(url, 1, length(url) - length(ltrim(substr(url, 9), host || '[]:0123456789'))) = ?"
    " AND payer = ? AND state <> 'lapsed' ORDER BY COALESCE(agent, '') {} LIMIT 1"
)
# After the clock is set back, the latest payments lie in the future, perhaps by days.
_IS_AT_RATE = (
    "EXISTS (SELECT 1 FROM (SELECT created_at FROM payments ORDER BY seq DESC LIMIT 1 OFFSET ?)"
    " AS nth WHERE ABS(created_at - ?) < 60)"
)


class Payments(Table):
    def __init__(self, transaction: Transaction, tallies: Tallies) -> None:
        super().__init__(transaction)
        self._tallies = tallies
        self._spend_totals = SpendTotals(transaction)
        self.changed: list[tuple[Purchase, Purchase]] = []  # each as it was, and as it will be

    def where(self, condition: str, *values: Any) -> list[Purchase]:
        rows = self._rows(f"SELECT {_COLUMNS} FROM payments WHERE {condition}", *values)
        return [Purchase._make(row) for row in rows]

    def find(self, payment_id: str) -> Purchase | None:
        return next(iter(self.where("id = ?", payment_id)), None)

    def get(self, payment_id: str) -> Purchase:
        if purchase := self.find(payment_id):
            return purchase
        raise StoreError("store_unavailable", f"the payment {payment_id} is gone from the store")

    def undelivered(self, request: RequestFacts, window: float) -> list[Purchase]:
        # However long the first attempt took, a retry has one whole window after it.
        return self.where(
            f"{_OF_REQUEST} AND closed_at IS NULL AND (first_ended_at > ? OR accepted_at > ?"
            " OR (created_at > ? AND COALESCE(misdated_at, created_at) > ?))"
            " AND (owner IS NULL OR NOT lease_is_alive(owner)) ORDER BY seq",
            *_identities(request),
            *(self._now - window, self._now - limits.LONGEST_POLLING_SECONDS),
            *[self._now - IDLE_WINDOWS * window] * 2,
        )

    def with_key(self, request: RequestFacts) -> Purchase | None:
        return next(iter(self.where(_OF_REQUEST, *_identities(request))), None)

    def agents_at(self, request: RequestFacts, payer: str) -> set[str | None]:
        # The first and the last name are the two ends of a range in the index, however long it is.
        ends = (
            self._value(_AGENT_AT.format(way), request.origin, payer) for way in ("ASC", "DESC")
        )
        return {name or None for name in ends if name is not None}

    def fees_for(self, payment_id: str) -> list[Purchase]:
        return self.where("fee_for = ? ORDER BY seq", payment_id)

    def take_rebuy(self, request: RequestFacts, window: float, allowed: int) -> bool:
        values = *_identities(request), self._now - window, self._now + window
        if (self._value(f"SELECT {_REBUYS}", *values) or 0) >= allowed:
            return False
        self._require(f"{_REBUYS} < ?", *values, allowed)
        return True

    def expired(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        where, values = in_scope(scope, window_start(scope, self._now))
        # A delivered payment was almost surely cashed, so it is the least likely to free money.
        return self.where(
            f"state = 'exposed' AND delivered IN (0, 1) AND {where} AND expires_at < ?"
            f" AND network IN ({placeholders(len(networks))})"
            " ORDER BY delivered, expires_at LIMIT ?",
            *(*values, self._now, *networks, limit),
        )

    def open_ceilings(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        where, values = in_scope(scope, window_start(scope, self._now))
        where += f" AND {OPEN_CEILING} AND network IN ({placeholders(len(networks))})"
        # One with no transaction in its receipt was most likely not charged, and frees nothing yet.
        return self.where(
            f"{where} ORDER BY tx IS NULL, expires_at LIMIT ?", *values, *networks, limit
        )

    def is_at_rate(self, per_minute: int) -> bool:
        return bool(self._value(f"SELECT {_IS_AT_RATE}", per_minute - 1, self._now))

    def require_under_rate(self, per_minute: int) -> None:
        self._require(f"NOT {_IS_AT_RATE}", per_minute - 1, self._now)

    def require_key_unused(self, identity: str) -> None:
        self._require(f"NOT EXISTS (SELECT 1 FROM payments WHERE {_BY_IDENTITY})", identity)

    def add(self, purchase: Purchase) -> None:
        self._change(_INSERT, *purchase)
        self._tallies.recount(None, purchase)
        self._spend_totals.recount(None, purchase)

    def change(self, old: Purchase, new: Purchase) -> Purchase:
        if new == old:
            return old
        new = new._replace(revision=old.revision + 1)
        changed = {
            name: after
            for name, before, after in zip(Purchase._fields, old, new, strict=True)
            if before != after
        }
        columns = ", ".join(f"{name} = ?" for name in changed)
        self._change_revision(f"UPDATE payments SET {columns}", list(changed.values()), old)
        self._tallies.recount(old, new)
        self._spend_totals.recount(old, new)
        self.changed.append((old, new))
        return new

    def _change_revision(self, update: str, values: list[Any], old: Purchase) -> None:
        self._change_a_row(f"{update} WHERE id = ? AND revision = ?", *values, old.id, old.revision)

    def span(self, which: Selection, limit: int | None) -> tuple[int, int]:
        """The places in the ledger between which the latest `limit` such payments lie."""
        after, last = self._places(which)
        if limit is None:
            return after, last
        where, values = which.sql()
        before_them = self._value(
            f"SELECT seq FROM payments WHERE {where} AND seq > ? AND seq <= ?"
            " ORDER BY seq DESC LIMIT 1 OFFSET ?",
            *(*values, after, last, min(max(limit, 0), 2**62)),
        )
        return before_them or after, last

    def _places(self, which: Selection) -> tuple[int, int]:
        if not which.has_period:
            return 0, self._value("SELECT MAX(seq) FROM payments") or 0
        period, times = which.period("created_at")
        # With a bare `seq`, the database would walk the table from each end to the period.
        sql = f"SELECT MIN(seq - 1), MAX(seq + 0) FROM payments WHERE {period}"
        after, last = self._row(sql, *times)
        return after or 0, last or 0

    def page(
        self, which: Selection, after: int, last: int, count: int
    ) -> tuple[list[Purchase], int]:
        """The next such payments, oldest first, and the place after which the next page begins."""
        where, values = which.sql()
        rows = self._rows(
            f"SELECT {_LISTED_COLUMNS}, seq FROM payments WHERE {where} AND seq > ? AND seq <= ?"
            " ORDER BY seq LIMIT ?",
            *(*values, after, last, count),
        )
        return [Purchase._make(row[:-1]) for row in rows], rows[-1][-1] if rows else last


def _identities(request: RequestFacts) -> tuple[str, str, str]:
    is_keyed, own = bool(request.idempotency_key), request.identity
    return request.identity_without_agent if is_keyed else request.literal_fingerprint, own, own
