"""What the guard stopped in a period, by reason, host and agent."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.money import to_decimal
from guard402.model.text import quoted
from guard402.model.times import utc
from guard402.reports.filters import Period, period_of
from guard402.store.ledger import SqlStore
from guard402.store.refusals import OTHERS, RefusalCount
from guard402.store.selection import Selection

REFUSED_BY = ("reason", "host", "agent")


@dataclass(frozen=True, slots=True)
class RefusedRow(JsonForm):
    """A name is None if the row is not grouped by it, and "(others)" past the record's bound."""

    reason: str | None  # its slug, as `guard402 rules` lists it
    host: str | None
    agent: str | None  # also None for calls with no agent
    times: int
    asked: Decimal  # real dollars, counted again each time
    testnet_asked: Decimal
    last_at: datetime | None


@dataclass(frozen=True, slots=True)
class Refused(Period):
    by: tuple[str, ...]
    host: str | None
    agent: str | None
    rows: tuple[RefusedRow, ...]  # the most frequent first
    totals: RefusedRow


def refused(store: SqlStore, which: Selection, by: Collection[str] = REFUSED_BY) -> Refused:
    for name in set(by) - set(REFUSED_BY):
        message = f"Refusals go by reason, host or agent, not {quoted(name)}."
        raise InputError("bad_setting", message)
    counts = store.read(lambda ledger: ledger.refusals.counts(which))
    groups: dict[tuple[str, ...], list[RefusalCount]] = defaultdict(list)
    for count in counts:
        names = tuple(getattr(count, name) if name in by else "" for name in REFUSED_BY)
        groups[names].append(count)
    rows = sorted((_row(*group) for group in sorted(groups.items())), key=lambda row: -row.times)
    period = period_of(which)
    return Refused(
        *(period.since, period.until, period.time_zone),
        by=tuple(by),
        host=which.host,
        agent=which.agent,
        rows=tuple(rows),
        totals=_row(("", "", ""), counts),
    )


def _row(names: tuple[str, ...], counts: list[RefusalCount]) -> RefusedRow:
    reason, host, agent = ("(others)" if name == OTHERS else name or None for name in names)
    return RefusedRow(
        *(reason, host, agent),
        times=sum(count.times for count in counts),
        asked=to_decimal(sum(count.micros for count in counts)),
        testnet_asked=to_decimal(sum(count.testnet_micros for count in counts)),
        last_at=max((utc(count.last_at) for count in counts), default=None),
    )
