"""Reads the quotes, probes and deliveries on record."""

import json
import re
from typing import NamedTuple

from guard402.sellers.histories.endpoint import Probe, StoredQuote
from guard402.sellers.stability import PaymentTerms
from guard402.store.sql import Table, key_of

HISTORY_ID = re.compile(r"q_[0-9]{1,18}", re.IGNORECASE)


class Endpoint(NamedTuple):
    method: str
    url: str  # with no query, and no trailing slash
    host: str


class Past(Table):
    def capture(self, history_id: str) -> str | None:
        sql = "SELECT capture FROM quotes WHERE seq = ?"
        capture: str | None = self._value(sql, int(history_id.strip()[2:]))
        return capture

    def endpoints(self, host: str | None) -> list[Endpoint]:
        """The one seen last comes first."""
        where, values = ("WHERE host = ?", [host] * 2) if host else ("", [])
        rows = self._run(
            "SELECT method, RTRIM(url, '/'), host FROM ("
            f" SELECT method, url, host, last_seen AS seen FROM quotes {where} UNION ALL"
            f" SELECT method, url, host, observed_at FROM observations {where}) AS sightings"
            " GROUP BY 1, 2, 3 ORDER BY MAX(seen) DESC, 2, 1",
            *values,
        )
        return [Endpoint(*row) for row in rows]

    def quotes(self, endpoint: Endpoint) -> list[StoredQuote]:
        rows = self._run(
            "SELECT seq, fingerprint, refusal, first_seen, last_seen, sightings, capture"
            " FROM quotes WHERE endpoint IN (?, ?) ORDER BY seq",
            *_keys(endpoint),
        )
        return [StoredQuote._make((f"q_{seq}", *rest)) for seq, *rest in rows]

    def probes(self, endpoint: Endpoint) -> list[Probe]:
        rows = self._run(
            "SELECT observed_at, verdict, quality, terms FROM observations"
            " WHERE endpoint IN (?, ?) ORDER BY seq",
            *_keys(endpoint),
        )
        return [
            Probe(at, verdict, quality, tuple(PaymentTerms(*entry) for entry in json.loads(terms)))
            for at, verdict, quality, terms in rows
        ]

    def deliveries(self) -> dict[str, tuple[int, int]]:
        """By host: delivered, and paid. One that lapsed or is still in flight is neither."""
        rows = self._run(
            "SELECT host, SUM(delivered), COUNT(*) FROM payments WHERE delivered = 1"
            " OR (state <> 'lapsed' AND (owner IS NULL OR expires_at < ?)) GROUP BY host",
            self._now,
        )
        return {host: (int(delivered), paid) for host, delivered, paid in rows}


def _keys(endpoint: Endpoint) -> list[str]:
    return [key_of(f"{endpoint.method} {endpoint.url}{slash}") for slash in ("", "/")]
