"""What was spent in a period, by day, month, host, agent, run or task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from typing import Any, Literal, get_args

from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.labels import run_id_of, run_owner_of
from guard402.model.money import to_decimal
from guard402.model.text import quoted
from guard402.reports.filters import Period, period_of
from guard402.store.ledger import SqlStore
from guard402.store.selection import Selection
from guard402.store.spend_totals import Line, SpendTotals, Sums

Grouping = Literal["day", "month", "host", "agent", "run", "task"]
_Groups = dict[str | None, Sums]


@dataclass(frozen=True, slots=True)
class SpendRow(JsonForm):
    """The payments of one day, month, host, agent, run or task. Amounts are in dollars.

    Attributes:
        key: Such as "2026-11-03", "2026-11" or a name. None for the payments that have no agent,
            run or task, and in a row of totals.
        payments: How many there are. A lapsed one is not counted, here or in any amount.
        spent: `settled` plus `at_risk`.
        settled: What is known to have been paid.
        at_risk: What was signed, but is not known to have settled.
        open_ceilings: The part of `at_risk` that is metered calls, whose charge is not known yet.
        undelivered: The part of `spent` that brought no content. It may be settled or at risk.
        fees: The part of `spent` that went on second opinions.
        agent: In a report by run, the agent whose own run it is.
    """

    key: str | None
    payments: int
    spent: Decimal
    settled: Decimal
    at_risk: Decimal
    open_ceilings: Decimal
    undelivered: Decimal
    fees: Decimal
    agent: str | None = None


@dataclass(frozen=True, slots=True)
class Spending(Period):
    """What was spent in a period. Real money and testnet money are kept apart.

    Attributes:
        since: The period's first moment, or None if it has no start.
        until: The first moment after the period, or None if it has no end.
        time_zone: The zone in which its days are counted, such as "IST (UTC+05:30)".
        by: What the rows are grouped by.
        host: The host that it was narrowed to, if any.
        agent: The agent that it was narrowed to, if any.
        rows: Real money. Days and months come in order, from the first with a payment to the last,
            with none left out. Other rows come largest first.
        totals: The sum of `rows`.
        testnet_rows: The same as `rows`, for testnets.
        testnet_totals: The sum of `testnet_rows`.
    """

    by: Grouping
    host: str | None
    agent: str | None
    rows: tuple[SpendRow, ...]
    totals: SpendRow
    testnet_rows: tuple[SpendRow, ...]
    testnet_totals: SpendRow


def spending(store: SqlStore, by: Grouping, which: Selection) -> Spending:
    if by not in get_args(Grouping):
        message = f"by is day, month, host, agent, run or task, not {quoted(by)}."
        raise InputError("bad_setting", message)
    group = _by_time if by in ("day", "month") else _by_label
    real, test = store.read(lambda ledger: group(ledger.spend_totals, by, which))
    period = period_of(which)
    return Spending(
        *(period.since, period.until, period.time_zone),
        by=by,
        host=which.host,
        agent=which.agent,
        rows=tuple(_row(by, key, sums) for key, sums in real.items()),
        totals=_row(by, None, _total(real.values())),
        testnet_rows=tuple(_row(by, key, sums) for key, sums in test.items()),
        testnet_totals=_row(by, None, _total(test.values())),
    )


def _by_time(totals: SpendTotals, by: str, which: Selection) -> list[_Groups]:
    lines: Iterable[Line] = ()
    if ends := totals.first_and_last(which):
        first, last = (date.fromtimestamp(end).toordinal() for end in ends)
        lines = (_days if by == "day" else _months)(totals, which, range(first, last + 1))
    return [_on_calendar(days, by) for days in _real_and_test(lines)]


def _days(totals: SpendTotals, which: Selection, days: range) -> Iterator[Line]:
    """Days of equal length are read together. So only a change of the clocks adds a query."""
    for seconds, equal in groupby(days, lambda day: _midnight(day + 1) - _midnight(day)):
        first, start, end = _stretch(list(equal))
        for number, *sums in totals.by_step(start, seconds, which.within(start, end)):
            yield first + number, *sums


def _months(totals: SpendTotals, which: Selection, days: range) -> Iterator[Line]:
    """A month's lines bear its first day."""
    for _, month in groupby(days, lambda day: date.fromordinal(day).month):
        first, start, end = _stretch(list(month))
        for _, *sums in totals.in_all(which.within(start, end)):
            yield first, *sums


def _stretch(days: list[int]) -> tuple[int, int, int]:
    """The first of the days, when it starts, and when the last one ends."""
    return days[0], _midnight(days[0]), _midnight(days[-1] + 1)


def _midnight(day: int) -> int:
    return int(datetime.fromordinal(day).timestamp())


def _on_calendar(days: dict[int, Sums], by: str) -> _Groups:
    grouped: dict[str, list[Sums]] = defaultdict(list)
    for day in range(min(days, default=0), max(days, default=-1) + 1):
        name = date.fromordinal(day).isoformat()
        grouped[name if by == "day" else name[:7]].append(days.get(day, Sums()))
    return {name: _total(sums) for name, sums in grouped.items()}


def _by_label(totals: SpendTotals, by: str, which: Selection) -> list[_Groups]:
    in_all = _real_and_test(totals.in_all(which))
    ranked = []
    for named, whole in zip(_real_and_test(totals.by_label(by, which)), in_all, strict=True):
        unnamed = _total(whole.values()).less(_total(named.values()))
        groups = named | {None: unnamed} if unnamed.payments else named
        ranked.append(dict(sorted(groups.items(), key=lambda row: (-row[1].spent, row[0] or ""))))
    return ranked


def _real_and_test(lines: Iterable[Line]) -> list[dict[Any, Sums]]:
    """Adds up the lines of each key, and drops a key whose payments have all lapsed."""
    sides: list[dict[Any, list[Line]]] = [defaultdict(list), defaultdict(list)]
    for line in lines:
        if line[2]:
            sides[line[1]][line[0]].append(line[2:])
    return [{key: _total(parts) for key, parts in side.items()} for side in sides]


def _total(parts: Iterable[Line]) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))


def _row(by: str, key: str | None, sums: Sums) -> SpendRow:
    run = key if by == "run" else None
    return SpendRow(
        key=run_id_of(run) if run else key,
        payments=sums.payments,
        spent=to_decimal(sums.spent),
        settled=to_decimal(sums.spent - sums.at_risk),
        at_risk=to_decimal(sums.at_risk),
        open_ceilings=to_decimal(sums.open_ceilings),
        undelivered=to_decimal(sums.undelivered),
        fees=to_decimal(sums.fees),
        agent=run and run_owner_of(run),
    )
