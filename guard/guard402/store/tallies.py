"""Rolling totals that cost the same however many payments the window holds.

A tally is the sum of a scope's payments that expire after its `edge`. Every write to a payment
adjusts every tally that covers it, whichever process made that tally. Reading one subtracts the
payments that have left the window since its edge, and moves the edge now and then.
"""

from typing import Any

from guard402.model import limits
from guard402.policy.budgets import Scope
from guard402.purchase.payment import Purchase
from guard402.store.sql import Execute, Table

_EDGE_LAG_SECONDS = 10
_FAILED = "failed = 1 AND delivered = 0"  # as the index has it
_IN_THE_FUTURE = "(created_at > ? OR expires_at > ?)"


def window_start(scope: Scope, now: float) -> float:
    return now - scope.span if scope.span else 0.0


def in_scope(scope: Scope, after: float) -> tuple[str, list[Any]]:
    """Returns the SQL condition that selects a scope's payments, and its values."""
    where, values = "testnet = ? AND expires_at > ?", [scope.testnet, after]
    if scope.by == "all":
        return where, values
    return f"{where} AND {scope.by} = ?", [*values, scope.value]


class Tallies(Table):
    def __init__(self, execute: Execute, now: float, *, writable: bool) -> None:
        super().__init__(execute, now)
        self._writable = writable

    def spent(self, scope: Scope) -> int:
        start = window_start(scope, self._now)
        key = f"{scope.by}:{scope.value}", scope.testnet, scope.span
        row = self._run(
            "SELECT edge, micros FROM tallies WHERE scope = ? AND testnet = ? AND span = ?", *key
        ).fetchone()
        if row is None or row[0] > start:  # The tally is new, or the clock was set back.
            total = self._sum(scope, start, "state <> 'lapsed'")
        else:
            edge, micros = row
            total = micros - self._sum(scope, edge, "state <> 'lapsed' AND expires_at <= ?", start)
            if start - edge < _EDGE_LAG_SECONDS:
                return int(total)
        if self._writable:
            self._run(
                "INSERT INTO tallies (scope, testnet, span, edge, micros) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (scope, testnet, span)"
                " DO UPDATE SET edge = excluded.edge, micros = excluded.micros",
                *(*key, start, total),
            )
        return int(total)

    def at_risk(self, scope: Scope) -> int:
        return self._sum(scope, window_start(scope, self._now), "state = 'exposed'")

    def failed(self, scope: Scope) -> int:
        return self._sum(scope, window_start(scope, self._now), f"state <> 'lapsed' AND {_FAILED}")

    def misdated(self, scope: Scope, validity: float, *, only_failed: bool = False) -> int:
        if not scope.span:
            return 0
        times = self._now, self._now + limits.LONGEST_VALIDITY_SECONDS
        if self._writable:
            # A mark from an earlier correction says nothing about this one.
            self._run(
                "UPDATE payments SET misdated_at = NULL"
                f" WHERE misdated_at IS NOT NULL AND (misdated_at > ? OR NOT {_IN_THE_FUTURE})",
                *(self._now, *times),
            )
            self._run(
                "UPDATE payments SET misdated_at = ?"
                f" WHERE misdated_at IS NULL AND expires_at > ? AND {_IN_THE_FUTURE}",
                *(self._now, self._now, *times),
            )
        condition = f"state <> 'lapsed' AND misdated_at < ? AND {_IN_THE_FUTURE}"
        condition += f" AND {_FAILED}" if only_failed else ""
        return self._sum(scope, self._now, condition, self._now - scope.span - validity, *times)

    def count(self, purchase: Purchase, sign: int) -> None:
        if purchase.state == "lapsed":
            return
        run = None if purchase.run is None else f"run:{purchase.run}"
        self._run(
            "UPDATE tallies SET micros = micros + ?"
            " WHERE scope IN ('all:', ?, ?, ?) AND testnet = ? AND edge < ?",
            *(sign * purchase.micros, f"host:{purchase.host}", f"kind:{purchase.kind}", run),
            *(purchase.testnet, purchase.expires_at),
        )

    def _sum(self, scope: Scope, after: float, condition: str, *more: Any) -> int:
        where, values = in_scope(scope, after)
        sql = f"SELECT SUM(micros) FROM payments WHERE {where} AND {condition}"
        return int(self._value(sql, *values, *more) or 0)
