"""`guard402 history`: reports how sellers have behaved. It reads only the store."""

from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.times import utc
from guard402.policy.settings import Policy
from guard402.sellers.change_tracker import ChangeTracker
from guard402.sellers.endpoint_history import Endpoint, EndpointHistory, HistoryQueries, past_quotes
from guard402.sellers.prober import Target
from guard402.sellers.reputation import RATED_ENDPOINTS, Reputation, rate
from guard402.store import StoreLocation, store_at
from guard402.store.ledger import SqlLedger, SqlStore

SHOWN_ENDPOINTS = 100


@dataclass(frozen=True, slots=True)
class SellerHistory(JsonForm):
    host: str
    reputation: Reputation
    delivered: int
    paid: int
    endpoints: tuple[EndpointHistory, ...]


@dataclass(frozen=True, slots=True)
class HistoryReport(JsonForm):
    sellers: tuple[SellerHistory, ...]  # the one seen last comes first
    omitted: int  # endpoints past the limit
    as_of: datetime


def history(
    subject: str | None = None,
    *,
    limit: int = SHOWN_ENDPOINTS,
    policy: Policy | None = None,
    store: StoreLocation = None,
) -> HistoryReport:
    """Reports the past terms and the reputation of the sellers on record.

    `subject` is a URL or a host, or None for all. `policy` gives the assets and the drift settings.
    """
    if limit < 1:
        raise InputError("usage", "The limit is 1 or more.")
    host, prefix = _subject(subject) if subject else (None, "")

    def survey(ledger: SqlLedger) -> tuple[list[Endpoint], dict[str, tuple[int, int]], float]:
        past = HistoryQueries(ledger.transaction)
        return past.endpoints(host), past.deliveries(), ledger.now

    tracker = ChangeTracker(policy or Policy())
    with closing(store_at(store)) as opened:
        known, deliveries, now = opened.read(survey)
        wanted = [endpoint for endpoint in known if _is_under(endpoint, prefix)]
        sellers = []
        for name in dict.fromkeys(endpoint.host for endpoint in wanted[:limit]):
            shown = [endpoint for endpoint in wanted[:limit] if endpoint.host == name]
            rated = [endpoint for endpoint in known if endpoint.host == name][:RATED_ENDPOINTS]
            read = {
                endpoint: read_endpoint(opened, endpoint, tracker) for endpoint in {*shown, *rated}
            }
            delivered, paid = deliveries.get(name, (0, 0))
            reputation = rate(name, [read[endpoint] for endpoint in rated], delivered, paid, now)
            endpoints = tuple(read[endpoint] for endpoint in shown)
            sellers.append(SellerHistory(name, reputation, delivered, paid, endpoints))
    return HistoryReport(tuple(sellers), len(wanted[limit:]), utc(now))


def _subject(subject: str) -> tuple[str, str]:
    """Returns the host, and the `host:port` or `host:port/path` if more than a host was named."""
    request = Target.of(subject if "://" in subject else f"https://{subject.strip()}").describe()
    label = request.label.rstrip("/")
    return request.host, "" if label.strip("[]") == request.host else label


def _is_under(endpoint: Endpoint, prefix: str) -> bool:
    label = endpoint.url.partition("://")[2]
    return prefix in ("", label, label.partition("/")[0])


def read_endpoint(store: SqlStore, endpoint: Endpoint, tracker: ChangeTracker) -> EndpointHistory:
    """Reads one endpoint in short transactions, so that a long report never holds the store."""
    quotes = store.read(lambda ledger: HistoryQueries(ledger.transaction).quotes(endpoint))
    probes = store.read(lambda ledger: HistoryQueries(ledger.transaction).probes(endpoint))
    method, url, _ = endpoint
    past = tuple(past_quotes(method, url, quotes, tracker))
    return EndpointHistory(method, url, past, tuple(probes))
