"""The `quotes` table: what each endpoint has asked, with no request body or header."""

from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json
from guard402.model.request import RequestFacts
from guard402.store.sql import Table, key_of


class Quotes(Table):
    def record(
        self, request: RequestFacts, challenge: Challenge, digest: str, refusal: str = ""
    ) -> None:
        endpoint = key_of(request.endpoint)
        repeated = self._run(
            "UPDATE quotes SET last_seen = ?, sightings = sightings + 1"
            " WHERE seq = (SELECT MAX(seq) FROM quotes WHERE endpoint = ?)"
            " AND digest = ? AND refusal = ?",
            *(self._now, endpoint, digest, refusal),
        )
        if repeated.rowcount:
            return
        self._run(
            "INSERT INTO quotes (endpoint, method, url, host, fingerprint, digest, refusal,"
            " first_seen, last_seen, sightings, capture) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?)",
            *(endpoint, request.method, request.origin + request.path, request.host),
            *(request.fingerprint, digest, refusal, self._now, self._now),
            dump_json(challenge.to_capture()),
        )
        self._keep_latest("quotes", endpoint, limits.QUOTES_PER_ENDPOINT)
