"""The `observations` table: every unpaid probe. It has no bearing on the baselines."""

import json
from collections.abc import Sequence

from guard402.model import limits
from guard402.model.codes import Code
from guard402.model.encoding import dump_json
from guard402.model.request import RequestFacts
from guard402.sellers.stability import PaymentTerms, Sighting, probe_key
from guard402.store.sql import Table, key_of, placeholders


class Observations(Table):
    def record(
        self,
        request: RequestFacts,
        status: int | None,
        code: Code,
        quality: str,
        terms: Sequence[PaymentTerms],
    ) -> None:
        endpoint = _endpoint(request)
        self._run(
            "INSERT INTO observations (endpoint, request, method, url, host, observed_at, status,"
            f" verdict, code, quality, terms) VALUES ({placeholders(11)})",
            *(endpoint, probe_key(request), request.method, request.origin + request.path),
            *(request.host, self._now, status, code.verdict, code.slug, quality, dump_json(terms)),
        )
        self._keep_latest("observations", endpoint, limits.OBSERVATIONS_PER_ENDPOINT)

    def latest(self, request: RequestFacts, count: int) -> list[Sighting]:
        """Of this very request, newest first."""
        rows = self._run(
            "SELECT observed_at, terms FROM observations WHERE endpoint = ? AND request = ?"
            " ORDER BY seq DESC LIMIT ?",
            *(_endpoint(request), probe_key(request), count),
        )
        return [
            Sighting(at, tuple(PaymentTerms(*entry) for entry in json.loads(terms)))
            for at, terms in rows
        ]


def _endpoint(request: RequestFacts) -> str:
    return key_of(f"{request.method} {request.origin}{request.path.rstrip('/') or '/'}")
