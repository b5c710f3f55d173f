"""The `payments` table."""

from collections.abc import Sequence
from typing import Any

from guard402.model.errors import StoreError
from guard402.policy.budgets import Scope
from guard402.purchase.payment import Purchase
from guard402.store.sql import Execute, Table, placeholders
from guard402.store.tallies import Tallies, in_scope, window_start

_COLUMNS = ", ".join(Purchase._fields)
_INSERT = f"INSERT INTO payments ({_COLUMNS}) VALUES ({placeholders(len(Purchase._fields))})"
_BY_IDENTITY = "identity = ? AND (delivered = 0 OR keyed = 1)"  # as the index has it


class Payments(Table):
    def __init__(self, execute: Execute, now: float, tallies: Tallies) -> None:
        super().__init__(execute, now)
        self._tallies = tallies

    def where(self, condition: str, *values: Any) -> list[Purchase]:
        rows = self._run(f"SELECT {_COLUMNS} FROM payments WHERE {condition}", *values)
        return [Purchase._make(row) for row in rows]

    def get(self, payment_id: str) -> Purchase:
        for purchase in self.where("id = ?", payment_id):
            return purchase
        raise StoreError("store_unavailable", f"the payment {payment_id} is gone from the store")

    def with_key(self, identity: str) -> Purchase | None:
        return next(iter(self.where(_BY_IDENTITY, identity)), None)

    def undelivered(self, identity: str, begun_after: float, ended_after: float) -> list[Purchase]:
        recent = "(created_at > ? OR first_ended_at > ?)"
        sql = f"{_BY_IDENTITY} AND {recent} ORDER BY seq"
        return self.where(sql, identity, begun_after, ended_after)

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
        """Oldest first. A lapsed payment cost nothing, so it does not count as `undelivered`."""
        conditions, values = ["1 = 1"], []
        if run is not None:
            conditions, values = ["run = ?"], [run]
        if undelivered:
            conditions.append("delivered = 0 AND state <> 'lapsed'")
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
