"""Rolling totals that cost the same however many payments the window holds.

A tally is the sum of a scope's payments that expire after its `edge`. Every write to a payment
adjusts every tally that covers it, whichever process made that tally. A tally with an old edge can
only overcount, so a payment that fits under it needs nothing more exact.
"""

from typing import Any, NamedTuple

from guard402.model import limits
from guard402.policy.budgets import Scope
from guard402.purchase.payment import CLOCK_SLACK_SECONDS, Purchase
from guard402.store.sql import Table

_EDGE_LAG_SECONDS = 10  # Moving the edge often keeps each move short.
OPEN_CEILING = "metered = 1 AND corroborated = 0 AND state <> 'lapsed'"
# What each of a tally's columns sums.
_SUMMED = {"micros": "state <> 'lapsed'", "at_risk": f"(state = 'exposed' OR {OPEN_CEILING})"}
_FAILED = "state <> 'lapsed' AND failed = 1 AND delivered = 0"
_IN_THE_FUTURE = "(created_at > ? OR expires_at > ?)"

Sql = tuple[str, list[Any]]  # an expression and its values


class Used(NamedTuple):
    """What a scope has used of its budget, in micro-dollars."""

    spent: int
    at_risk: int
    open_ceilings: int


def window_start(scope: Scope, now: float) -> float:
    return now - scope.span if scope.span else 0.0


def in_scope(scope: Scope, after: float) -> Sql:
    """Returns the SQL condition that selects a scope's payments, and its values."""
    where, values = _of_scope(scope)
    return f"{where} AND expires_at > ?", [*values, after]


def _of_scope(scope: Scope) -> Sql:
    # The second half lets the index payments_on_testnets lead past all the real payments.
    side = "payments.testnet = ?" + " AND payments.testnet <> 0" * scope.testnet
    if scope.by == "all":
        return side, [scope.testnet]
    return f"{side} AND {scope.by} = ?", [scope.testnet, scope.value]


def _key(scope: Scope) -> list[Any]:
    return [f"{scope.by}:{scope.value}", scope.testnet, scope.span]


def _sum(scope: Scope, after: float, condition: str) -> Sql:
    where, values = in_scope(scope, after)
    return f"(SELECT COALESCE(SUM(micros), 0) FROM payments WHERE {where} AND {condition})", values


class Tallies(Table):
    def at_most(self, scope: Scope) -> int | None:
        where, values = self._usable(scope)
        row = self._row(f"SELECT edge, micros FROM tallies WHERE {where}", *values)
        if self._transaction.is_rehearsal:
            return 0  # There is nearly always room, so the exact sum is not asked for yet.
        if row is not None and window_start(scope, self._now) - row[0] > _EDGE_LAG_SECONDS:
            self.refresh(scope)
        return row and int(row[1])

    def spent(self, scope: Scope) -> int:
        return self._evaluate(self._exact(scope, "micros"))

    def at_risk(self, scope: Scope) -> int:
        return self._evaluate(self._exact(scope, "at_risk"))

    def used(self, scope: Scope, validity: float) -> Used:
        return Used(
            self.spent(scope) - self.misdated(scope, validity),
            self.at_risk(scope),
            sum(self.ceilings_by_network(scope).values()),
        )

    def used_by_hosts(self, scope: Scope, validity: float) -> dict[str, Used]:
        """By one URL of each host. It reads the window once, and not once for each host."""
        misdated, times = self._misdated(scope, validity)
        spent = f"{_SUMMED['micros']} AND NOT (misdated_at IS NOT NULL AND {misdated})"
        parts = spent, _SUMMED["at_risk"], OPEN_CEILING
        sums = ", ".join(f"SUM(CASE WHEN {part} THEN micros ELSE 0 END)" for part in parts)
        where, values = in_scope(scope, window_start(scope, self._now))
        sql = f"SELECT MAX(url), {sums} FROM payments WHERE {where} GROUP BY host ORDER BY host"
        return {url: Used(*map(int, used)) for url, *used in self._rows(sql, *times, *values)}

    def spent_by_agents(self, span: int) -> dict[str, int]:
        """The real money of each agent that has spent any."""
        where, values = in_scope(Scope("all", "", span, testnet=False), self._now - span)
        sql = f"SELECT agent, SUM(micros) FROM payments WHERE {where} AND {_SUMMED['micros']}"
        # With `agent IS NOT NULL`, SQLite would go by the index of agents, through every payment.
        rows = self._rows(f"{sql} GROUP BY agent", *values)
        return {agent: int(micros) for agent, micros in rows if agent}

    def ceilings_by_network(self, scope: Scope, expiring_after: float = 0) -> dict[str, int]:
        where, values = in_scope(scope, max(window_start(scope, self._now), expiring_after))
        sql = f"SELECT network, SUM(micros) FROM payments WHERE {where} AND {OPEN_CEILING}"
        rows = self._rows(f"{sql} GROUP BY network", *values)
        return {network: int(micros) for network, micros in rows}

    def refresh(self, scope: Scope) -> None:
        start = window_start(scope, self._now)
        (micros, micros_values), (at_risk, at_risk_values) = (
            self._exact(scope, column) for column in _SUMMED
        )
        usable, usable_values = self._usable(scope)
        # Another process may have moved the edge further meanwhile, and then it stays.
        self._change(
            "INSERT INTO tallies (scope, testnet, span, edge, micros, at_risk)"
            f" SELECT ?, ?, ?, ?, {micros}, {at_risk}"
            f" WHERE NOT EXISTS (SELECT 1 FROM tallies WHERE {usable} AND edge >= ?)"
            " ON CONFLICT (scope, testnet, span) DO UPDATE"
            " SET edge = excluded.edge, micros = excluded.micros, at_risk = excluded.at_risk",
            *(*_key(scope), start, *micros_values, *at_risk_values, *usable_values, start),
        )

    def require_at_most(self, scope: Scope, micros: int) -> None:
        where, values = self._usable(scope)
        self._require(f"(SELECT micros FROM tallies WHERE {where}) <= ?", *values, micros)

    def failed(self, scope: Scope) -> int:
        return self._evaluate(_sum(scope, window_start(scope, self._now), _FAILED))

    def require_failed_at_most(self, scope: Scope, micros: int) -> None:
        failed, values = _sum(scope, window_start(scope, self._now), _FAILED)
        self._require(f"{failed} <= ?", *values, micros)

    def misdated(self, scope: Scope, validity: float, *, only_failed: bool = False) -> int:
        if not scope.span:
            return 0
        counted = _FAILED if only_failed else _SUMMED["micros"]
        misdated, times = self._misdated(scope, validity)
        total, values = _sum(scope, self._now, f"{counted} AND {misdated}")
        return self._evaluate((total, [*values, *times]))

    def _misdated(self, scope: Scope, validity: float) -> Sql:
        seen_before = self._now - scope.span - validity
        return f"misdated_at < ? AND {_IN_THE_FUTURE}", [seen_before, *self._future()]

    def note_misdated(self) -> None:
        # A mark from an earlier correction says nothing about this one.
        stale = f"misdated_at IS NOT NULL AND (misdated_at > ? OR NOT {_IN_THE_FUTURE})"
        unmarked = f"misdated_at IS NULL AND expires_at > ? AND {_IN_THE_FUTURE}"
        values = self._now, *self._future()
        either = f"EXISTS (SELECT 1 FROM payments WHERE {stale})"
        either += f" OR EXISTS (SELECT 1 FROM payments WHERE {unmarked})"
        if self._value(f"SELECT {either}", *values, *values):
            self._change(f"UPDATE payments SET misdated_at = NULL WHERE {stale}", *values)
            self._change(
                f"UPDATE payments SET misdated_at = ? WHERE {unmarked}", self._now, *values
            )

    def recount(self, old: Purchase | None, new: Purchase) -> None:
        if old is None or old.expires_at != new.expires_at:
            self._add(old, *(-amount for amount in _counted(old)))
            self._add(new, *_counted(new))
        else:
            self._add(new, *(b - a for a, b in zip(_counted(old), _counted(new), strict=True)))

    def _add(self, purchase: Purchase | None, *amounts: int) -> None:
        if purchase is None or not any(amounts):
            return
        run = purchase.run and f"run:{purchase.run}"
        agent = purchase.agent and f"agent:{purchase.agent}"
        self._change(
            "UPDATE tallies SET micros = micros + ?, at_risk = at_risk + ?"
            " WHERE scope IN ('all:', ?, ?, ?, ?) AND testnet = ? AND edge < ?",
            *(*amounts, f"host:{purchase.host}", f"kind:{purchase.kind}", run, agent),
            *(purchase.testnet, purchase.expires_at),
        )

    def _usable(self, scope: Scope) -> Sql:
        """Selects the scope's tally, unless the clock was set back past its edge."""
        latest_edge = window_start(scope, self._now) + CLOCK_SLACK_SECONDS
        return "scope = ? AND testnet = ? AND span = ? AND edge <= ?", [*_key(scope), latest_edge]

    def _exact(self, scope: Scope, column: str) -> Sql:
        """The tally, less what has left the window since its edge. With no tally, the whole sum."""
        start, left, values = window_start(scope, self._now), "0", list[Any]()
        if scope.span:
            where, values = _of_scope(scope)
            left = (
                f"(SELECT COALESCE(SUM(payments.micros), 0) FROM payments WHERE {where}"
                f" AND expires_at > edge AND expires_at <= ? AND {_SUMMED[column]})"
            )
            values.append(start)
        usable, usable_values = self._usable(scope)
        if scope.span:  # From an edge that is older than this, the whole sum is the shorter way.
            usable, usable_values = f"{usable} AND edge > ?", [*usable_values, start - scope.span]
        whole, whole_values = _sum(scope, start, _SUMMED[column])
        sql = f"COALESCE((SELECT {column} - {left} FROM tallies WHERE {usable}), {whole})"
        return sql, [*values, *usable_values, *whole_values]

    def _future(self) -> tuple[float, float]:
        """A payment that was made or that expires after these times was dated by a fast clock."""
        soon = self._now + CLOCK_SLACK_SECONDS
        return soon, soon + limits.LONGEST_VALIDITY_SECONDS

    def _evaluate(self, expression: Sql) -> int:
        return int(self._value(f"SELECT {expression[0]}", *expression[1]) or 0)


def _counted(purchase: Purchase | None) -> tuple[int, int]:
    """What a payment adds to a tally's `micros` and `at_risk`."""
    if purchase is None or purchase.state == "lapsed":
        return 0, 0
    return purchase.micros, purchase.at_risk_micros
