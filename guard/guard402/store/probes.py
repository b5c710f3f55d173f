"""The record of unpaid probes: each endpoint's latest, and one a day as evidence for drift."""

import json
from collections.abc import Sequence

from guard402.model import limits
from guard402.model.codes import Code
from guard402.model.encoding import dump_json
from guard402.model.probes import PaymentTerms, ProbedTerms, probe_key, probed_url
from guard402.model.request import RequestFacts
from guard402.store.sql import Table, key_of, placeholders


class Probes(Table):
    def record(
        self,
        request: RequestFacts,
        status: int | None,
        code: Code,
        quality: str,
        terms: Sequence[PaymentTerms],
    ) -> None:
        endpoint = probed_endpoint(request)
        self._change(
            "INSERT INTO observations (endpoint, request, method, url, host, observed_at, status,"
            f" verdict, code, quality, terms) VALUES ({placeholders(11)})",
            *(endpoint, probe_key(request), request.method, request.origin + request.path),
            *(request.host, self._now, status, code.verdict, code.slug, quality, dump_json(terms)),
        )
        most = limits.OBSERVATIONS_PER_ENDPOINT
        self._keep_latest(most, "observations", "endpoint = ?", endpoint)

    def latest(self, request: RequestFacts, count: int) -> list[ProbedTerms]:
        """Returns the last `count` probes of exactly this request, newest first."""
        rows = self._rows(
            "SELECT observed_at, terms FROM observations WHERE endpoint = ? AND request = ?"
            " ORDER BY seq DESC LIMIT ?",
            *(probed_endpoint(request), probe_key(request), count),
        )
        return [_probed(*row) for row in rows]

    def keep_evidence(self, answered: RequestFacts, terms: Sequence[PaymentTerms]) -> None:
        """Keeps a probe that could have been paid, unless one was kept in the last day."""
        self._change("DELETE FROM daily_probes WHERE observed_at < ?", self._oldest_evidence)
        self._change(
            "INSERT INTO daily_probes (fingerprint, endpoint, observed_at, terms)"
            " SELECT ?, ?, ?, ? WHERE NOT EXISTS"
            " (SELECT 1 FROM daily_probes WHERE fingerprint = ? AND observed_at > ?)",
            *(answered.fingerprint, key_of(answered.endpoint), self._now, dump_json(terms)),
            *(answered.fingerprint, self._now - limits.DAY),
        )

    def earliest(self, request: RequestFacts) -> ProbedTerms | None:
        row = self._row(
            "SELECT observed_at, terms FROM (SELECT observed_at, terms FROM daily_probes"
            " WHERE fingerprint = ? UNION ALL SELECT observed_at, terms FROM observations"
            " WHERE endpoint = ? AND request = ? AND status = 402 AND verdict = 'pay') AS probes"
            " WHERE observed_at >= ? ORDER BY observed_at LIMIT 1",
            *(request.fingerprint, probed_endpoint(request), probe_key(request)),
            self._oldest_evidence,
        )
        return _probed(*row) if row else None

    @property
    def _oldest_evidence(self) -> float:
        return self._now - limits.PROBE_EVIDENCE_SECONDS


def _probed(at: float, terms: str) -> ProbedTerms:
    return ProbedTerms(at, tuple(PaymentTerms(*entry) for entry in json.loads(terms)))


def probed_endpoint(request: RequestFacts) -> str:
    return key_of(f"{request.method} {probed_url(request)}")
