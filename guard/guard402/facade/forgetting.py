"""`Guard.forget`: makes a seller, or one of its URLs, new again."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.request import RequestFacts, describe_endpoint, describe_request
from guard402.model.text import quoted
from guard402.policy.drift.families import families_of
from guard402.store.forgetting import Forgetting, Keys
from guard402.store.ledger import SqlLedger, SqlStore
from guard402.store.probes import probed_endpoint
from guard402.store.sql import key_of


@dataclass(frozen=True, slots=True)
class Forgotten(JsonForm):
    """What `Guard.forget` dropped.

    Attributes:
        subject: The host or the URL, without any query.
        baselines: How many endpoints lost their payees and prices.
        family_prices: How many families of paths lost an established or approved price.
        probes: How many recorded probes went.
        holds: How many payments were waiting for a person.
        approvals: How many one-time approvals were unused.
        denials: How many denials stood.
    """

    subject: str
    baselines: int
    family_prices: int
    probes: int
    holds: int
    approvals: int
    denials: int


class _Subject(NamedTuple):
    name: str
    host: str
    origins: tuple[str, ...]  # those that it most likely means
    is_any_origin: bool  # a bare host stands for every scheme and port
    path: str  # empty for the whole seller

    def covers(self, request: RequestFacts) -> bool:
        is_here = not self.path or request.path.rstrip("/") == self.path.rstrip("/")
        is_ours = (
            request.host == self.host if self.is_any_origin else request.origin in self.origins
        )
        return is_here and is_ours


def forget(store: SqlStore, host_or_url: str) -> Forgotten:
    return store.write(partial(_forget, _read_subject(host_or_url)))


def _read_subject(text: str) -> _Subject:
    text = str(text).strip()
    has_scheme = "://" in text
    try:
        spellings = [text] if has_scheme else [f"https://{text}", f"http://{text}"]
        written = urlsplit(spellings[0])
        # httpx spells a host and a path as they were sent, and so as they were stored.
        requests = [describe_request("GET", str(httpx.URL(url))) for url in spellings]
        if not requests[0].host:
            raise ValueError
    except (ValueError, httpx.InvalidURL):
        message = "Name a host, such as api.example.com, or a URL."
        raise InputError("bad_url", message) from None
    request, path = requests[0], requests[0].path if written.path else ""
    name = (request.origin if has_scheme else request.authority) + path
    origins = tuple(request.origin for request in requests)
    return _Subject(name, request.host, origins, not (has_scheme or written.port), path)


def _forget(subject: _Subject, ledger: SqlLedger) -> Forgotten:
    tables, standing = Forgetting(ledger.transaction), ledger.holds.standing()
    # A call that is still waiting on its hold has not recorded its quote yet.
    endpoints = tables.known_endpoints(subject.host) | {hold.decision.endpoint for hold in standing}
    known = list(filter(subject.covers, map(describe_endpoint, sorted(endpoints))))
    keys = _keys(subject, known)
    if subject.path:
        for request in known:
            tables.uncount(key_of(request.endpoint), key_of(request.origin))
    tables.drop_holds(keys)
    holds = [hold for hold in standing if key_of(hold.decision.endpoint) in keys.endpoints]
    forgotten = Forgotten(
        subject=subject.name,
        baselines=tables.drop_baselines(keys),
        family_prices=tables.drop_families(keys),
        probes=tables.drop_probes(keys),
        holds=sum(hold.is_waiting for hold in holds),
        approvals=sum(hold.approved for hold in holds),
        denials=sum(hold.denied for hold in holds),
    )
    if not (known or forgotten.baselines):
        message = f"Nothing is on record for {quoted(subject.name, 200)}."
        fix = "To list the sellers that are: guard402 history"
        if subject.path:
            fix = f"To forget the whole seller, leave out the path and its slash. {fix}"
        raise InputError("unknown_host", message, fix)
    return forgotten


def _keys(subject: _Subject, known: list[RequestFacts]) -> Keys:
    endpoints = {key_of(request.endpoint) for request in known}
    endpoints |= set(map(probed_endpoint, known))
    if not subject.path:
        origins = {*subject.origins, *(request.origin for request in known)}
        return Keys(endpoints, origins=set(map(key_of, origins)))
    families = (family for request in known for family in families_of(request.origin, request.path))
    return Keys(endpoints, families={family.key for family in families})
