"""The `quotes` table: what each endpoint has asked, with no request body or header."""

from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json
from guard402.model.request import RequestFacts
from guard402.store.sql import Table, key_of

_LATEST = "seq = (SELECT MAX(seq) FROM quotes WHERE endpoint = ?) AND digest = ? AND refusal = ?"


class Quotes(Table):
    def is_repeat(self, request: RequestFacts, digest: str) -> bool:
        sql = f"SELECT 1 FROM quotes WHERE {_LATEST}"
        return self._value(sql, key_of(request.endpoint), digest, "") is not None

    def count_repeat(self, request: RequestFacts, digest: str) -> None:
        self._change(
            "UPDATE quotes SET last_seen = ?, sightings = sightings + 1 WHERE seq ="
            " (SELECT MAX(seq) FROM quotes WHERE endpoint = ? AND digest = ? AND refusal = '')",
            *(self._now, key_of(request.endpoint), digest),
        )

    def record(
        self, request: RequestFacts, challenge: Challenge, digest: str, refusal: str = ""
    ) -> None:
        endpoint = key_of(request.endpoint)
        latest = endpoint, digest, refusal
        sql = f"UPDATE quotes SET last_seen = ?, sightings = sightings + 1 WHERE {_LATEST}"
        self._change(sql, self._now, *latest)
        self._change(
            "INSERT INTO quotes (endpoint, method, url, host, fingerprint, digest, refusal,"
            " first_seen, last_seen, sightings, capture) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?"
            f" WHERE NOT EXISTS (SELECT 1 FROM quotes WHERE {_LATEST})",
            *(endpoint, request.method, request.origin + request.path, request.host),
            *(request.fingerprint, digest, refusal, self._now, self._now),
            *(dump_json(challenge.to_capture()), *latest),
        )
        self._keep_latest(limits.QUOTES_PER_ENDPOINT, "quotes", "endpoint = ?", endpoint)
