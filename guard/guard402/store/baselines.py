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
        row = self._row(
            "SELECT payees, top_price, largest_body, flat, by_request, last_digest,"
            " prices.micros, prices.fingerprint FROM baselines LEFT JOIN prices"
            " ON prices.endpoint = baselines.endpoint AND fingerprint IN (?, ?)"
            " WHERE baselines.endpoint = ? ORDER BY fingerprint = ? DESC LIMIT 1",
            *(fingerprints[0], fingerprints[-1], key, fingerprints[0]),
        )
        if row is None:
            return self._origin_precedent(key_of(origin), payee), ""
        payees, top_price, largest_body, flat, by_request, last_digest, price, priced_as = row
        baseline = Baseline(
            tuple(json.loads(payees)), top_price, largest_body, bool(flat), bool(by_request)
        )
        alike = 0
        if price is None and not flat:
            sql = "SELECT COUNT(*) FROM prices WHERE endpoint = ? AND micros = ?"
            alike = self._value(sql, key, micros) or 0
        return Precedent(baseline, price, alike, priced_as=priced_as), last_digest

    def _origin_precedent(self, origin: str, payee: str) -> Precedent:
        sql = "SELECT 1 FROM origin_payees WHERE origin = ? AND payee = ?"
        known = self._value(sql, origin, payee) is not None
        # Two rows are enough to tell one payee from several.
        sql = "SELECT endpoints FROM origin_payees WHERE origin = ? AND endpoints > 0 LIMIT 2"
        counts = tuple(row[0] for row in self._rows(sql, origin))
        return Precedent(None, origin_knows_payee=known, origin_endpoints_by_payee=counts)

    def create(self, endpoint: str, origin: str, baseline: Baseline, payee: str) -> None:
        self.update(endpoint, origin, baseline)
        sql = "UPDATE origin_payees SET endpoints = endpoints + 1 WHERE origin = ? AND payee = ?"
        self._change(sql, key_of(origin), payee)

    def update(self, endpoint: str, origin: str, baseline: Baseline) -> None:
        self._change(
            "INSERT INTO baselines (endpoint, payees, top_price, largest_body, flat, by_request)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (endpoint) DO UPDATE SET"
            " payees = excluded.payees, top_price = excluded.top_price,"
            " largest_body = excluded.largest_body, flat = excluded.flat,"
            " by_request = excluded.by_request",
            *(key_of(endpoint), dump_json(baseline.payees), baseline.top_price),
            *(baseline.largest_body, baseline.flat, baseline.by_request),
        )
        for payee in baseline.payees:
            self._change(
                "INSERT INTO origin_payees (origin, payee, endpoints) VALUES (?, ?, 0)"
                " ON CONFLICT DO NOTHING",
                *(key_of(origin), payee),
            )

    def set_price(self, endpoint: str, fingerprint: str, micros: int) -> None:
        key, latest = key_of(endpoint), "(SELECT MAX(number) FROM prices WHERE endpoint = ?)"
        self._change(
            "INSERT INTO prices (endpoint, fingerprint, number, micros)"
            f" VALUES (?, ?, COALESCE({latest}, 0) + 1, ?)"
            " ON CONFLICT (endpoint, fingerprint) DO UPDATE SET micros = excluded.micros",
            *(key, fingerprint, key, micros),
        )
        sql = f"DELETE FROM prices WHERE endpoint = ? AND number <= {latest} - ?"
        self._change(sql, key, key, limits.PRICES_PER_ENDPOINT)

    def require_unchanged(
        self, endpoint: str, baseline: Baseline | None, fingerprint: str, price: int | None
    ) -> None:
        key = key_of(endpoint)
        if baseline is None:
            self._require("NOT EXISTS (SELECT 1 FROM baselines WHERE endpoint = ?)", key)
            return
        self._require(
            "EXISTS (SELECT 1 FROM baselines WHERE endpoint = ? AND payees = ? AND top_price = ?"
            " AND largest_body = ? AND flat = ? AND by_request = ?) AND"
            " COALESCE((SELECT micros FROM prices WHERE endpoint = ? AND fingerprint = ?), -1) = ?",
            *(key, dump_json(baseline.payees), baseline.top_price, baseline.largest_body),
            *(baseline.flat, baseline.by_request, key, fingerprint, -1 if price is None else price),
        )

    def require_last_quote(self, endpoint: str, digest: str) -> None:
        sql = "EXISTS (SELECT 1 FROM baselines WHERE endpoint = ? AND last_digest = ?)"
        self._require(sql, key_of(endpoint), digest)

    def reprice(self, endpoint: str, old: int, new: int) -> None:
        sql = "UPDATE prices SET micros = ? WHERE endpoint = ? AND micros = ?"
        self._change(sql, new, key_of(endpoint), old)

    def last_quote(self, endpoint: str) -> tuple[Challenge, str]:
        sql = "SELECT last_capture, last_fingerprint FROM baselines WHERE endpoint = ?"
        capture, fingerprint = self._row(sql, key_of(endpoint))
        return from_capture(json.loads(capture)), fingerprint

    def note_quote(self, request: RequestFacts, challenge: Challenge, digest: str) -> None:
        self._change(
            "UPDATE baselines SET last_digest = ?, last_fingerprint = ?, last_capture = ?"
            " WHERE endpoint = ?",
            *(digest, request.fingerprint, dump_json(challenge.to_capture())),
            key_of(request.endpoint),
        )
