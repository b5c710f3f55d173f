"""The `refusals` table: how often the guard said no, why, to which host and for which agent.

Equal refusals in one quarter of an hour share a row. Each reason has its own bounds, so a loop that
keeps meeting one reason pushes out no other. `number` counts a reason's rows, to drop the oldest.
"""

from typing import NamedTuple

from guard402.model import limits
from guard402.model.money import MICROS
from guard402.model.times import QUARTER_HOUR
from guard402.store.selection import Selection, all_of
from guard402.store.sql import Table

# Stands for the hosts or the agents that a crowded quarter had no room for. No name can be this.
OTHERS = "\n"

_MOST_MICROS = limits.MAX_DOLLARS * MICROS  # A seller can ask for more than a column holds.
_LONGEST_HOST = 255
_PEERS = "FROM refusals WHERE start = asked.start AND reason = asked.reason"
# Once a quarter is full, a refusal keeps its agent or else its host, if that is already named.
_KEEPS = f"""CASE
    WHEN EXISTS (SELECT 1 {_PEERS} AND host = asked.host AND agent = asked.agent) THEN 'both'
    WHEN (SELECT COUNT(*) {_PEERS}) < ? THEN 'both'
    WHEN EXISTS (SELECT 1 {_PEERS} AND agent = asked.agent AND agent <> '') THEN 'agent'
    WHEN EXISTS (SELECT 1 {_PEERS} AND host = asked.host) THEN 'host'
    WHEN asked.agent = '' THEN 'agent'
    ELSE 'neither' END"""
_LAST_NUMBER = "(SELECT COALESCE(MAX(number), 0) FROM refusals WHERE reason = ?)"


def _capped_sum(column: str) -> str:
    total = f"refusals.{column} + excluded.{column}"
    return f"{column} = CASE WHEN {total} < {_MOST_MICROS} THEN {total} ELSE {_MOST_MICROS} END"


_COUNT = f"""INSERT INTO refusals SELECT start, reason,
    CASE WHEN keeps IN ('both', 'host') THEN host ELSE ? END,
    CASE WHEN keeps IN ('both', 'agent') THEN agent ELSE ? END,
    {_LAST_NUMBER} + 1, ?, ?, 1, ?, ?
FROM (SELECT asked.*, {_KEEPS} AS keeps FROM (
    SELECT ? AS start, CAST(? AS TEXT) AS reason, CAST(? AS TEXT) AS host, CAST(? AS TEXT) AS agent
) AS asked) AS placed WHERE 1 = 1
ON CONFLICT (start, reason, host, agent) DO UPDATE SET times = refusals.times + 1,
    last_at = excluded.last_at, {_capped_sum("micros")}, {_capped_sum("testnet_micros")}"""


class RefusalCount(NamedTuple):
    reason: str
    host: str
    agent: str  # empty for none
    times: int
    micros: int
    testnet_micros: int
    last_at: float


class Refusals(Table):
    def count(
        self, reason: str, host: str, agent: str | None, micros: int = 0, testnet: bool = False
    ) -> None:
        start = int(self._now) // QUARTER_HOUR * QUARTER_HOUR
        asked = min(micros, _MOST_MICROS)
        self._change(
            _COUNT,
            *(OTHERS, OTHERS, reason, self._now, self._now),
            *((0, asked) if testnet else (asked, 0)),
            *(limits.REFUSAL_ROWS_A_QUARTER, start, reason, host[:_LONGEST_HOST], agent or ""),
        )
        self._change(
            f"DELETE FROM refusals WHERE reason = ? AND number <= {_LAST_NUMBER} - ?",
            *(reason, reason, limits.REFUSAL_ROWS_A_REASON),
        )

    def counts(self, which: Selection) -> list[RefusalCount]:
        """A row counts whole if the period touches the stretch from its first to its last time."""
        quarters = which._replace(since=which.since and which.since - QUARTER_HOUR)
        parts = [quarters.period("start"), which.period("first_at", "last_at")]
        names = ("host = ?", which.host), ("agent = ?", which.agent)
        where, values = all_of(parts + [(sql, [name]) for sql, name in names if name is not None])
        # Dollars and their fractions are summed apart, so that no sum can overflow.
        rows = self._rows(
            f"SELECT reason, host, agent, MAX(last_at), SUM(times), SUM(micros / {MICROS}),"
            f" SUM(micros % {MICROS}), SUM(testnet_micros / {MICROS}),"
            f" SUM(testnet_micros % {MICROS}) FROM refusals WHERE {where}"
            " GROUP BY host, agent, reason",
            *values,
        )
        return [
            RefusalCount(
                reason, host, agent, int(times), _micros(sums[:2]), _micros(sums[2:]), last
            )
            for reason, host, agent, last, times, *sums in rows
        ]


def _micros(dollars_and_rest: list[int]) -> int:
    dollars, rest = map(int, dollars_and_rest)
    return dollars * MICROS + rest
