"""Reads one endpoint's quotes and probes from the store, and works out what changed when."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple, Self

from guard402.dialects.challenge import from_capture
from guard402.model import codes
from guard402.model.findings import Finding
from guard402.model.json_form import json_fields
from guard402.model.probes import PaymentTerms, ProbedTerms
from guard402.model.request import describe_request
from guard402.model.times import utc
from guard402.policy.drift.diff import field_grades
from guard402.policy.drift.fields import printed
from guard402.sellers.change_tracker import ChangeTracker, TrackedTerms
from guard402.sellers.stability import SUMMARISED_PROBES, Stability, summarise
from guard402.store.sql import Table, key_of

HISTORY_ID = re.compile(r"q_[0-9]{1,18}", re.IGNORECASE)
QUOTE_COLUMNS = "seq, fingerprint, refusal, first_seen, last_seen, sightings, capture"

# A probe that we refused to send, or sent with the wrong method, says nothing about a seller.
_ABOUT_THE_SELLER = (
    f"code <> '{codes.SSRF_BLOCKED.slug}' AND (code <> '{codes.NO_PAYWALL.slug}' OR status <> 405)"
)


class StoredQuote(NamedTuple):
    """A row of `quotes`: consecutive sightings that had the same terms and the same refusal."""

    id: str
    fingerprint: str
    refusal: str
    first_seen: float
    last_seen: float
    sightings: int
    capture: str

    @classmethod
    def of(cls, row: Sequence[Any]) -> Self:
        """From the values of `QUOTE_COLUMNS`."""
        return cls._make((f"q_{row[0]}", *row[1:]))


class StoredProbe(NamedTuple):
    at: float
    verdict: str
    quality: str
    terms: tuple[PaymentTerms, ...]


@dataclass(frozen=True, slots=True)
class PastQuote:
    id: str  # for `guard402 diff`
    first_seen: datetime
    last_seen: datetime
    sightings: int
    terms: PaymentTerms | None  # of the option that we would pay, or else of the first
    usd: Decimal | None
    description: str
    refusal: str | None
    same_request: bool  # as the quote before it
    changes: tuple[Finding, ...]  # since the quote before it
    grades: dict[str, str]  # likewise

    def to_json(self) -> dict[str, Any]:
        return json_fields(self) | {"terms": self.terms and self.terms._asdict()}


class QuotedTerms(NamedTuple):
    """The terms that were quoted at one time."""

    at: float
    terms: PaymentTerms
    same_request: bool = True


@dataclass(frozen=True, slots=True)
class EndpointHistory:
    method: str
    url: str
    quotes: tuple[PastQuote, ...]  # oldest first, as are the probes
    probes: tuple[StoredProbe, ...]

    @property
    def quoted(self) -> list[QuotedTerms]:
        """The quoted terms, oldest first.

        An endpoint that redirects has its quotes stored under the target, so its probes are used.
        """
        rows = [row for quote in self.quotes for row in _sightings(quote)]
        return rows or [
            QuotedTerms(probe.at, probe.terms[0]) for probe in self.probes if probe.terms
        ]

    @property
    def times(self) -> list[float]:
        """Times at which the endpoint was seen, in order. They include the first and the last."""
        runs = (at.timestamp() for q in self.quotes for at in (q.first_seen, q.last_seen))
        return sorted([*runs, *(probe.at for probe in self.probes)])

    @property
    def observations(self) -> int:
        # A probe that met a challenge is among the quotes too.
        bare = sum(not (probe.terms and self.quotes) for probe in self.probes)
        return bare + sum(quote.sightings for quote in self.quotes)

    @property
    def summary(self) -> Stability:
        rows = [ProbedTerms(row.at, (row.terms,)) for row in self.quoted]
        rows += [ProbedTerms(probe.at, ()) for probe in self.probes[-1:] if not probe.terms]
        rows.sort(key=lambda row: row.at)
        return replace(summarise(rows[::-1], None), observations=self.observations)

    @property
    def prices(self) -> list[Decimal]:
        """The prices in order, with consecutive repeats left out."""
        return [usd for usd, _ in groupby(q.usd for q in self.quotes if q.usd is not None)]

    def to_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "url": self.url,
            **self.summary.to_json(),
            "quotes": [quote.to_json() for quote in self.quotes],
        }


def _sightings(quote: PastQuote) -> Iterator[QuotedTerms]:
    """Expands a stored quote into sightings. Repeats get the last time, as no other is kept."""
    if quote.terms:
        yield QuotedTerms(quote.first_seen.timestamp(), quote.terms, quote.same_request)
        repeats = min(quote.sightings - 1, SUMMARISED_PROBES)
        yield from [QuotedTerms(quote.last_seen.timestamp(), quote.terms)] * repeats


def past_quotes(
    method: str, url: str, rows: Sequence[StoredQuote], tracker: ChangeTracker
) -> Iterator[PastQuote]:
    request = replace(describe_request(method, url), body=None)  # Bodies are not stored.
    state, previous, fingerprint, assets = TrackedTerms(), None, None, tracker.assets
    for row in rows:
        challenge = from_capture(json.loads(row.capture))
        same_request = fingerprint in (None, row.fingerprint)
        state, changes, screening = tracker.compare(state, challenge, request, same_request)
        option = next(iter([*(q.option for q in screening.quotes), *challenge.options]), None)
        usd = assets.dollars(option.network, option.asset, option.amount) if option else None
        yield PastQuote(
            id=row.id,
            first_seen=utc(row.first_seen),
            last_seen=utc(row.last_seen),
            sightings=row.sightings,
            terms=PaymentTerms.of(option) if option else None,
            usd=usd,
            description=(option and printed(challenge.description(option))) or "",
            refusal=row.refusal or None,
            same_request=same_request,
            changes=tuple(changes),
            grades=field_grades(previous, challenge) if previous and changes else {},
        )
        previous, fingerprint = challenge, row.fingerprint


class Endpoint(NamedTuple):
    method: str
    url: str  # with no query, and no trailing slash
    host: str


class HistoryQueries(Table):
    def capture(self, history_id: str) -> str | None:
        sql = "SELECT capture FROM quotes WHERE seq = ?"
        capture: str | None = self._value(sql, int(history_id.strip()[2:]))
        return capture

    def endpoints(self, host: str | None) -> list[Endpoint]:
        """Returns the endpoints of `host`, or of all hosts, the most recently seen first."""
        where, values = ("host = ?", [host] * 2) if host else ("1 = 1", [])
        rows = self._rows(
            "SELECT method, RTRIM(url, '/'), host FROM ("
            f" SELECT method, url, host, last_seen AS seen FROM quotes WHERE {where} UNION ALL"
            f" SELECT method, url, host, observed_at FROM observations"
            f" WHERE {where} AND {_ABOUT_THE_SELLER}) AS sightings"
            " GROUP BY 1, 2, 3 ORDER BY MAX(seen) DESC, 2, 1",
            *values,
        )
        return [Endpoint(*row) for row in rows]

    def quotes(self, endpoint: Endpoint) -> list[StoredQuote]:
        rows = self._rows(
            f"SELECT {QUOTE_COLUMNS} FROM quotes WHERE endpoint IN (?, ?) ORDER BY seq",
            *_keys(endpoint),
        )
        return [StoredQuote.of(row) for row in rows]

    def probes(self, endpoint: Endpoint) -> list[StoredProbe]:
        rows = self._rows(
            "SELECT observed_at, verdict, quality, terms FROM observations"
            f" WHERE endpoint IN (?, ?) AND {_ABOUT_THE_SELLER} ORDER BY seq",
            *_keys(endpoint),
        )
        return [
            StoredProbe(
                at, verdict, quality, tuple(PaymentTerms(*entry) for entry in json.loads(terms))
            )
            for at, verdict, quality, terms in rows
        ]

    def deliveries(self) -> dict[str, tuple[int, int]]:
        """Counts each host's delivered and paid purchases, leaving out lapsed or in-flight ones."""
        rows = self._rows(
            "SELECT host, SUM(delivered), COUNT(*) FROM payments WHERE delivered = 1"
            " OR (state <> 'lapsed' AND pending = 0 AND (owner IS NULL OR expires_at < ?))"
            " GROUP BY host",
            self._now,
        )
        return {host: (int(delivered), paid) for host, delivered, paid in rows}


def _keys(endpoint: Endpoint) -> list[str]:
    return [key_of(f"{endpoint.method} {endpoint.url}{slash}") for slash in ("", "/")]
