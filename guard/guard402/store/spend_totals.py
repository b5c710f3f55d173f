"""What was spent in each quarter of an hour and each day of UTC, in all and under each label.

A report adds up the whole days in its period, then the quarters beside them, and then the few
payments that are left at each end. In every time zone, a day begins on a quarter.
"""

import math
from collections.abc import Iterator, Sequence
from operator import sub
from typing import Any, NamedTuple

from guard402.model.limits import DAY
from guard402.model.times import QUARTER_HOUR
from guard402.purchase.payment import Purchase
from guard402.store.selection import Selection, all_of
from guard402.store.sql import Table, placeholders


class Sums(NamedTuple):
    """A count, and then micro-dollars. reports/spending.py says what each holds."""

    payments: int = 0
    spent: int = 0
    at_risk: int = 0
    open_ceilings: int = 0
    undelivered: int = 0
    fees: int = 0

    def less(self, other: "Sums") -> "Sums":
        return Sums._make(map(sub, self, other))


# What the rows were grouped by, whether it is testnet money, and then the Sums.
Line = Sequence[Any]

_WIDTHS = (DAY, QUARTER_HOUR)  # widest first, and as the view `spend_lines` has them
_LABELS = ("host", "agent", "run", "task")
_KEY = "label, width, start, name, testnet"
_SUMS = ", ".join(f"CAST(SUM({name}) AS BIGINT)" for name in Sums._fields)
_OR_ADD = f"ON CONFLICT ({_KEY}) DO UPDATE SET " + ", ".join(
    f"{name} = spend_totals.{name} + excluded.{name}" for name in Sums._fields
)
# Counts the payments after a given `seq`, for whoever has inserted them with plain SQL.
COUNT_INSERTED = (
    f"INSERT INTO spend_totals SELECT {_KEY}, {_SUMS} FROM spend_lines WHERE seq > ?"
    f" GROUP BY {_KEY} {_OR_ADD}"
)
_END_OF_TIME = 2**40


class SpendTotals(Table):
    def recount(self, old: Purchase | None, new: Purchase) -> None:
        """No change to a payment touches its time, its labels or its network."""
        change = _counted(new).less(_counted(old))
        if not any(change):
            return
        names = {label: name for label in _LABELS if (name := getattr(new, label)) is not None}
        labelled = "".join(f", ('{label}', ?)" for label in names)
        self._change(
            "INSERT INTO spend_totals SELECT labels.column1, widths.column1,"
            f" ? / widths.column1 * widths.column1, labels.column2, ?, {placeholders(len(change))}"
            f" FROM (VALUES ('all', ''){labelled}) AS labels,"
            f" (VALUES ({DAY}), ({QUARTER_HOUR})) AS widths WHERE 1 = 1 {_OR_ADD}",
            *(int(new.created_at), new.testnet, *change, *names.values()),
        )

    def first_and_last(self, which: Selection) -> tuple[float, float] | None:
        """When the first and the last payment of the period were made, whoever made them."""
        period, times = which.period("created_at")
        ends = (
            f"(SELECT {end}(created_at) FROM payments WHERE {period})" for end in ("MIN", "MAX")
        )
        first, last = self._row(f"SELECT {', '.join(ends)}", *times, *times)
        return None if first is None else (first, last)

    def by_step(self, start: int, seconds: int, which: Selection) -> Iterator[Line]:
        """Grouped by how many whole steps of `seconds` have passed since `start`, a midnight."""
        return self._lines(which, f"(start - {start}) / {seconds}", widths=[QUARTER_HOUR])

    def by_label(self, label: str, which: Selection) -> Iterator[Line]:
        """Grouped by name. Payments with none are left out."""
        # `|| ''` keeps SQLite from reading all of an index just to have the names in order.
        return self._lines(which, "name || ''", label)

    def in_all(self, which: Selection) -> Iterator[Line]:
        return self._lines(which, "0")

    def _lines(
        self, which: Selection, key: str, by: str | None = None, widths: Sequence[int] = _WIDTHS
    ) -> Iterator[Line]:
        """`key` is an expression of `start` or `name`. One value may come in several lines."""
        names = {label: getattr(which, label) for label in ("host", "agent")}
        names = {label: name for label, name in names.items() if name is not None}
        labels = {*names, by} - {None}
        if len(labels) > 1:  # No total is kept for a pair, such as one agent's hosts.
            yield from self._of_payments(which, key, by)
            return
        label = labels.pop() if labels else "all"
        since = -_END_OF_TIME if which.since is None else which.since
        until = _END_OF_TIME if which.until is None else which.until
        for width, start, end in _pieces(since, until, widths):
            if width is None:
                yield from self._of_payments(which.within(start, end), key, by)
                continue
            stretch = "label = ? AND width = ? AND start >= ? AND start < ?"
            where, values = all_of(
                [(stretch, [label, width, start, end])]
                + [("name = ?", [name]) for name in names.values()]
            )
            yield from self._grouped(key, "spend_totals", where, values)

    def _of_payments(self, which: Selection, key: str, by: str | None) -> Sequence[Line]:
        parts = [which.sql()]
        if which.has_period:
            period, times = which.period("created_at")
            parts.append((f"seq IN (SELECT seq FROM payments WHERE {period})", times))
        if by:
            parts.append(("name || '' IS NOT NULL", []))  # An index would lead through them all.
        table = (
            f"(SELECT *, second AS start, {by or 'host'} AS name FROM counted_payments) AS lines"
        )
        return self._grouped(key, table, *all_of(parts))

    def _grouped(self, key: str, table: str, where: str, values: list[Any]) -> Sequence[Line]:
        sql = f"SELECT {key}, testnet, {_SUMS} FROM {table} WHERE {where} GROUP BY 1, 2"
        return self._rows(sql, *values)


def _pieces(
    since: float, until: float, widths: Sequence[int]
) -> Iterator[tuple[int | None, float, float]]:
    """Covers a period with the widest totals that fit. A piece that none fits has no width."""
    if since >= until:
        return
    if not widths:
        yield None, since, until
        return
    width, *narrower = widths
    start, end = math.ceil(since / width) * width, math.floor(until / width) * width
    if start >= end:
        yield from _pieces(since, until, narrower)
        return
    yield from _pieces(since, start, narrower)
    yield width, start, end
    yield from _pieces(end, until, narrower)


def _counted(purchase: Purchase | None) -> Sums:
    """As the view `counted_payments` has it."""
    if purchase is None or purchase.state == "lapsed":
        return Sums()
    micros = purchase.micros
    return Sums(
        payments=1,
        spent=micros,
        at_risk=purchase.at_risk_micros,
        open_ceilings=micros if purchase.is_at_ceiling else 0,
        undelivered=0 if purchase.delivered or purchase.pending else micros,
        fees=micros if purchase.kind == "fee" else 0,
    )
