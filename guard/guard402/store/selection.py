"""Which payments a listing or a report is about."""

from typing import NamedTuple

from guard402.model.labels import run_key
from guard402.store.tallies import Sql


class Selection(NamedTuple):
    """The payments that meet every part that is given."""

    run_key: str | None = None
    run_id: str | None = None  # whoever's run it is
    agent: str | None = None
    undelivered: bool = False
    host: str | None = None
    since: float | None = None
    until: float | None = None  # the first moment that is left out

    @property
    def has_period(self) -> bool:
        return self.since is not None or self.until is not None

    def within(self, since: float, until: float) -> "Selection":
        """The part of it that lies between two times."""
        return self._replace(
            since=since if self.since is None else max(since, self.since),
            until=until if self.until is None else min(until, self.until),
        )

    def sql(self) -> Sql:
        """A condition that goes by the index of a run, an agent or a host, and never of time."""
        parts = [self.period("created_at + 0")]
        if self.run_key is not None:
            parts.append(("run = ?", [self.run_key]))
        if self.run_id is not None and self.agent is not None:
            parts.append(("run IN (?, ?)", [self.run_id, run_key(self.agent, self.run_id)]))
        elif self.run_id is not None:
            keys = "SELECT CAST(? AS TEXT) UNION ALL SELECT name || ? FROM agents"
            parts.append((f"run IN ({keys})", [self.run_id, run_key("", self.run_id)]))
        # A run, or what was undelivered, is the smaller, so the query is kept to that index.
        unindexed = " || ''" if self.run_key or self.run_id or self.undelivered else ""
        if self.agent is not None:
            parts.append((f"agent{unindexed} = ?", [self.agent]))
        if self.host is not None:
            parts.append((f"lower(host){unindexed} = lower(?)", [self.host]))
        if self.undelivered:
            # A lapsed payment cost nothing, and a pending one is a job that is still at work.
            parts.append(("delivered = 0 AND pending = 0 AND state <> 'lapsed'", []))
        return all_of(parts)

    def period(self, first: str, last: str = "") -> Sql:
        """A condition on a time, or on the first and last times of a stretch."""
        ends = (f"{last or first} >= ?", self.since), (f"{first} < ?", self.until)
        return all_of([(sql, [time]) for sql, time in ends if time is not None])


def all_of(parts: list[Sql]) -> Sql:
    sql = " AND ".join(sql for sql, _ in parts) or "1 = 1"
    return sql, [value for _, values in parts for value in values]
