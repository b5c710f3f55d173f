"""The tables that drift is judged against."""

import json
from collections.abc import Sequence

from guard402.dialects.challenge import from_capture
from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json
from guard402.model.request import RequestFacts
from guard402.policy.drift.baseline import Baseline, Precedent
from guard402.store.sql import Table, key_of


class Baselines(Table):
    def precedent(
        self, endpoint: str, origin: str, fingerprints: Sequence[str], payee: str, micros: int
    ) -> tuple[Precedent, str]:
        key = key_of(endpoint)
        row = self._run(
            "SELECT payees, top_price, largest_body, flat, by_request, last_digest,"
            " prices.micros, prices.fingerprint FROM baselines LEFT JOIN prices"
            " ON prices.endpoint = baselines.endpoint AND fingerprint IN (?, ?)"
            " WHERE baselines.endpoint = ? ORDER BY fingerprint = ? DESC LIMIT 1",
            *(fingerprints[0], fingerprints[-1], key, fingerprints[0]),
        ).fetchone()
        if row is None:
            return self._origin_precedent(key_of(origin), payee), ""
        payees, top_price, largest_body, flat, by_request, last_digest, price, priced_as = row
        baseline = Baseline(
            tuple(json.loads(payees)), top_price, largest_body, bool(flat), bool(by_request)
        )
        alike = 0
        if price is None and not flat:
            sql = "SELECT COUNT(*) FROM prices WHERE endpoint = ? AND micros = ?"
            alike = self._value(sql, key, micros)
        return Precedent(baseline, price, alike, priced_as=priced_as), last_digest

    def _origin_precedent(self, origin: str, payee: str) -> Precedent:
        sql = "SELECT 1 FROM origin_payees WHERE origin = ? AND payee = ?"
        known = self._value(sql, origin, payee) is not None
        # Two rows are enough to tell one payee from several.
        sql = "SELECT endpoints FROM origin_payees WHERE origin = ? AND endpoints > 0 LIMIT 2"
        counts = tuple(row[0] for row in self._run(sql, origin))
        return Precedent(None, origin_knows_payee=known, origin_endpoints_by_payee=counts)

    def create(self, endpoint: str, origin: str, baseline: Baseline, payee: str) -> None:
        self.update(endpoint, origin, baseline)
        sql = "UPDATE origin_payees SET endpoints = endpoints + 1 WHERE origin = ? AND payee = ?"
        self._run(sql, key_of(origin), payee)

    def update(self, endpoint: str, origin: str, baseline: Baseline) -> None:
        self._run(
            "INSERT INTO baselines (endpoint, payees, top_price, largest_body, flat, by_request)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (endpoint) DO UPDATE SET"
            " payees = excluded.payees, top_price = excluded.top_price,"
            " largest_body = excluded.largest_body, flat = excluded.flat,"
            " by_request = excluded.by_request",
            *(key_of(endpoint), dump_json(baseline.payees), baseline.top_price),
            *(baseline.largest_body, baseline.flat, baseline.by_request),
        )
        for payee in baseline.payees:
            self._run(
                "INSERT INTO origin_payees (origin, payee, endpoints) VALUES (?, ?, 0)"
                " ON CONFLICT DO NOTHING",
                *(key_of(origin), payee),
            )

    def set_price(self, endpoint: str, fingerprint: str, micros: int) -> None:
        key = key_of(endpoint)
        number = (self._value("SELECT MAX(number) FROM prices WHERE endpoint = ?", key) or 0) + 1
        self._run(
            "INSERT INTO prices (endpoint, fingerprint, number, micros) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (endpoint, fingerprint) DO UPDATE SET micros = excluded.micros",
            *(key, fingerprint, number, micros),
        )
        if number > limits.PRICES_PER_ENDPOINT:
            sql = "DELETE FROM prices WHERE endpoint = ? AND number <= ?"
            self._run(sql, key, number - limits.PRICES_PER_ENDPOINT)

    def reprice(self, endpoint: str, old: int, new: int) -> None:
        sql = "UPDATE prices SET micros = ? WHERE endpoint = ? AND micros = ?"
        self._run(sql, new, key_of(endpoint), old)

    def last_quote(self, endpoint: str) -> tuple[Challenge, str]:
        sql = "SELECT last_capture, last_fingerprint FROM baselines WHERE endpoint = ?"
        capture, fingerprint = self._run(sql, key_of(endpoint)).fetchone()
        return from_capture(json.loads(capture)), fingerprint

    def note_quote(self, request: RequestFacts, challenge: Challenge, digest: str) -> None:
        self._run(
            "UPDATE baselines SET last_digest = ?, last_fingerprint = ?, last_capture = ?"
            " WHERE endpoint = ?",
            *(digest, request.fingerprint, dump_json(challenge.to_capture())),
            key_of(request.endpoint),
        )
