"""Queries on the record of sellers, whose cost does not grow with the number of quotes."""

from guard402.model import limits
from guard402.sellers.change_tracker import ChangeTracker
from guard402.sellers.endpoint_history import (
    QUOTE_COLUMNS,
    Endpoint,
    PastQuote,
    StoredQuote,
    past_quotes,
)
from guard402.store.sql import Table

# Steps along the index from each host to the next, where DISTINCT would read every row.
_HOSTS = (
    "WITH RECURSIVE hosts (host) AS (SELECT MIN(host) FROM {table} UNION ALL"
    " SELECT (SELECT MIN(host) FROM {table} WHERE host > hosts.host) FROM hosts"
    " WHERE host IS NOT NULL) SELECT host FROM hosts WHERE host IS NOT NULL"
)
_LATEST = (
    "SELECT * FROM (SELECT method, url, {seen} AS seen FROM {table} WHERE host = ?"
    " ORDER BY seq DESC LIMIT ?) AS latest_{table}"
)


class SellerQueries(Table):
    def hosts(self) -> set[str]:
        """Those that have quoted, and those that were probed."""
        tables = ("quotes", "observations")
        return {host for table in tables for (host,) in self._rows(_HOSTS.format(table=table))}

    def recent_endpoints(self, host: str) -> list[Endpoint]:
        """Those among the host's latest quotes and probes, the most recently seen first."""
        quotes = _LATEST.format(table="quotes", seen="last_seen")
        probes = _LATEST.format(table="observations", seen="observed_at")
        rows = self._rows(
            f"SELECT method, RTRIM(url, '/') FROM ({quotes} UNION ALL {probes}) AS sightings"
            " GROUP BY 1, 2 ORDER BY MAX(seen) DESC, 2, 1",
            *[host, limits.CONSOLE_SELLER_RECORDS] * 2,
        )
        return [Endpoint(method, url, host) for method, url in rows]

    def newest_terms(self, host: str, tracker: ChangeTracker) -> PastQuote | None:
        """The quote with which the host's newest terms began, and what it changed."""
        newest = self._row(
            "SELECT method, url, endpoint, digest FROM quotes WHERE host = ?"
            " ORDER BY seq DESC LIMIT 1",
            host,
        )
        if newest is None:
            return None
        method, url, endpoint, digest = newest
        # Equal terms can fill several rows, since each change of outcome starts one.
        rows = self._rows(
            f"SELECT {QUOTE_COLUMNS}, digest FROM quotes WHERE endpoint = ? AND seq >= COALESCE("
            "(SELECT MAX(seq) FROM quotes WHERE endpoint = ? AND digest <> ?), 0)"
            " ORDER BY seq LIMIT 2",
            *(endpoint, endpoint, digest),
        )
        quotes = [StoredQuote.of(row[:-1]) for row in rows[: 1 if rows[0][-1] == digest else 2]]
        *_, last = past_quotes(method, url, quotes, tracker)
        return last
