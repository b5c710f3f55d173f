"""Records every unpaid probe, and works out from them how long an endpoint's terms have held.

Probes are kept in the `observations` table. They have no effect on the baselines of payments.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from guard402.model import limits
from guard402.model.codes import Code
from guard402.model.digests import digest
from guard402.model.encoding import dump_json
from guard402.model.json_form import JsonForm
from guard402.model.limits import DAY
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.model.times import utc
from guard402.store.sql import Table, key_of, placeholders

SUMMARISED_PROBES = 30


class PaymentTerms(NamedTuple):
    """Who is paid how much. It is stored as a JSON array, so keep the order of the fields."""

    network: str
    asset: str
    pay_to: str
    amount: str

    @classmethod
    def of(cls, option: Option) -> "PaymentTerms":
        fields = (option.network, option.key.asset, option.payee, option.amount)
        return cls(*map(excerpt, fields))


class ProbedTerms(NamedTuple):
    """The terms that one recorded probe saw."""

    at: float
    terms: tuple[PaymentTerms, ...]  # the option that we would pay first; none without a challenge

    def terms_on(self, network: str | None) -> PaymentTerms | None:
        """Returns the terms on `network`, or else the first, so that a new network is a change."""
        on_network = [terms for terms in self.terms if terms.network == network]
        return next(iter(on_network or self.terms), None)


@dataclass(frozen=True, slots=True)
class Stability(JsonForm):
    """How long an endpoint's terms have held. `drift` means that the latest probe saw a change."""

    observations: int
    stable_for_days: int | None = None
    stable_since: datetime | None = None
    last_changed: datetime | None = None
    drift: bool | None = None


def summarise(probes: Sequence[ProbedTerms], network: str | None) -> Stability:
    """Summarises `probes`, which are newest first and start with the probe just made."""
    if not probes or not probes[0].terms:
        return Stability(len(probes))
    rows = [(row.at, row.terms_on(network)) for row in probes if row.terms]
    run = list(takewhile(lambda row: row[1] == rows[0][1], rows))
    since = run[-1][0]
    return Stability(
        observations=len(probes),
        stable_for_days=max(0, int((rows[0][0] - since) // DAY)),
        stable_since=utc(since),
        last_changed=utc(since) if len(run) < len(rows) else None,
        drift=len(run) == 1 if len(rows) > 1 else None,
    )


def payee_changed(probes: Sequence[ProbedTerms], option: Option) -> bool | None:
    """Compares the payee with the last earlier challenge's. None if that lacked this network."""
    earlier = next((row.terms for row in probes[1:] if row.terms), ())
    payees = [terms.pay_to for terms in earlier if terms.network == option.network]
    return option.payee not in payees if payees else None


def normal_url(request: RequestFacts) -> str:
    """Returns one spelling for URLs that differ only in trailing slashes or the query's order."""
    query = "&".join(sorted(filter(None, request.query.split("&"))))
    return f"{request.origin}{request.path.rstrip('/') or '/'}{'?' if query else ''}{query}"


def probe_key(request: RequestFacts) -> str:
    """Identifies a request, since prices vary by request. It is stored, so it must not change."""
    return digest(request.method, normal_url(request), request.body)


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
        self._change(
            "INSERT INTO observations (endpoint, request, method, url, host, observed_at, status,"
            f" verdict, code, quality, terms) VALUES ({placeholders(11)})",
            *(endpoint, probe_key(request), request.method, request.origin + request.path),
            *(request.host, self._now, status, code.verdict, code.slug, quality, dump_json(terms)),
        )
        self._keep_latest("observations", endpoint, limits.OBSERVATIONS_PER_ENDPOINT)

    def latest(self, request: RequestFacts, count: int) -> list[ProbedTerms]:
        """Returns the last `count` probes of exactly this request, newest first."""
        rows = self._rows(
            "SELECT observed_at, terms FROM observations WHERE endpoint = ? AND request = ?"
            " ORDER BY seq DESC LIMIT ?",
            *(_endpoint(request), probe_key(request), count),
        )
        return [
            ProbedTerms(at, tuple(PaymentTerms(*entry) for entry in json.loads(terms)))
            for at, terms in rows
        ]


def _endpoint(request: RequestFacts) -> str:
    return key_of(f"{request.method} {request.origin}{request.path.rstrip('/') or '/'}")
