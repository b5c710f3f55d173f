"""The `payments` table."""

from collections.abc import Sequence
from typing import Any

from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.model.request import RequestFacts
from guard402.policy.budgets import Scope
from guard402.purchase.payment import IDLE_WINDOWS, Purchase
from guard402.store.sql import Execute, Table, placeholders
from guard402.store.tallies import Tallies, in_scope, window_start

_COLUMNS = ", ".join(Purchase._fields)
_INSERT = f"INSERT INTO payments ({_COLUMNS}) VALUES ({placeholders(len(Purchase._fields))})"
_BY_IDENTITY = "identity = ? AND (delivered = 0 OR keyed = 1)"  # as the index has it
# Only a row from release 0.1.0 is known by its literal fingerprint.
_OF_REQUEST = (
    "identity IN (?, ?) AND (delivered = 0 OR keyed = 1) AND (identity = ? OR store_format < 5)"
)


class Payments(Table):
    def __init__(self, execute: Execute, now: float, tallies: Tallies) -> None:
        super().__init__(execute, now)
        self._tallies = tallies

    def where(self, condition: str, *values: Any) -> list[Purchase]:
        rows = self._run(f"SELECT {_COLUMNS} FROM payments WHERE {condition}", *values)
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
            " OR (created_at > ? AND COALESCE(misdated_at, created_at) > ?)) ORDER BY seq",
            *(*request.fingerprints, request.fingerprint),
            *(self._now - window, self._now - limits.LONGEST_POLLING_SECONDS),
            *[self._now - IDLE_WINDOWS * window] * 2,
        )

    def rebuys(self, request: RequestFacts, window: float) -> int:
        count: int = self._value(
            f"SELECT COUNT(*) FROM payments WHERE {_OF_REQUEST} AND closed_at BETWEEN ? AND ?",
            *(*request.fingerprints, request.fingerprint, self._now - window, self._now + window),
        )
        return count

    def with_key(self, identity: str) -> Purchase | None:
        return next(iter(self.where(_BY_IDENTITY, identity)), None)

    def fees_for(self, payment_id: str) -> list[Purchase]:
        return self.where("fee_for = ? ORDER BY seq", payment_id)

    def expired(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        where, values = in_scope(scope, window_start(scope, self._now))
        # A delivered payment was almost surely cashed, so it is the least likely to free money.
        return self.where(
            f"{where} AND state = 'exposed' AND expires_at < ?"
            f" AND network IN ({placeholders(len(networks))}) ORDER BY delivered, seq LIMIT ?",
            *(*values, self._now, *networks, limit),
        )

    def latest(self, run: str | None, undelivered: bool, limit: int | None) -> list[Purchase]:
        """Oldest first. `undelivered` leaves out a lapsed payment, and a job that is at work."""
        conditions, values = ["1 = 1"], []
        if run is not None:
            conditions, values = ["run = ?"], [run]
        if undelivered:
            conditions.append("delivered = 0 AND pending = 0 AND state <> 'lapsed'")
        most = 2**62 if limit is None else min(max(limit, 0), 2**62)
        newest = self.where(f"{' AND '.join(conditions)} ORDER BY seq DESC LIMIT ?", *values, most)
        return newest[::-1]

    def a_url_of_each_host(self, scope: Scope) -> list[str]:
        where, values = in_scope(scope, window_start(scope, self._now))
        sql = f"SELECT MAX(url) FROM payments WHERE {where} GROUP BY host ORDER BY host"
        return [row[0] for row in self._run(sql, *values)]

    def nth_latest_time(self, n: int) -> float | None:
        sql = "SELECT created_at FROM payments ORDER BY seq DESC LIMIT 1 OFFSET ?"
        created_at: float | None = self._value(sql, n - 1)
        return created_at

    def add(self, purchase: Purchase) -> None:
        self._execute(_INSERT, purchase)
        self._tallies.count(purchase, +1)

    def change(self, old: Purchase, new: Purchase) -> None:
        """`old` must have been read in this transaction."""
        changed = {
            name: after
            for name, before, after in zip(Purchase._fields, old, new, strict=True)
            if before != after
        }
        if not changed:
            return
        columns = ", ".join(f"{name} = ?" for name in changed)
        self._run(f"UPDATE payments SET {columns} WHERE id = ?", *changed.values(), old.id)
        if _counted(old) != _counted(new):
            self._tallies.count(old, -1)
            self._tallies.count(new, +1)


def _counted(purchase: Purchase) -> tuple[bool, int, float]:
    return purchase.state == "lapsed", purchase.micros, purchase.expires_at
