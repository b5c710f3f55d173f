"""The Sellers view: every seller that was paid or looked at, and one seller's prices over time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from guard402.facade.guard import Guard
from guard402.model import limits
from guard402.model.text import printable
from guard402.reports.spending import SpendRow
from guard402.sellers.change_tracker import ChangeTracker
from guard402.sellers.endpoint_history import PastQuote
from guard402.sellers.history import read_endpoint
from guard402.sellers.overview import SellerQueries
from guard402.serving.console.paging import Page, sought_in
from guard402.store.ledger import SqlLedger
from guard402.store.selection import Selection


class Seller(NamedTuple):
    host: str
    paid: SpendRow | None  # in real money
    paid_on_testnets: bool
    terms: PastQuote | None


def sellers_view(guard: Guard, query: Mapping[str, str]) -> dict[str, Any]:
    sought, spending, tracker = sought_in(query), guard.spend("host"), ChangeTracker(guard.policy)
    paid = {row.key: row for row in spending.rows if row.key}
    on_testnets = {row.key for row in spending.testnet_rows if row.key}

    def read(ledger: SqlLedger) -> dict[str, Any]:
        record = SellerQueries(ledger.transaction)
        ranked = [*paid, *sorted((record.hosts() | on_testnets) - paid.keys())]
        hosts = [host for host in ranked if sought.lower() in host.lower()]
        page = Page.asked_in(query, len(hosts))
        sellers = [
            Seller(host, paid.get(host), host in on_testnets, record.newest_terms(host, tracker))
            for host in hosts[page.offset : page.end]
        ]
        return {"page": page, "sought": sought, "sellers": sellers}

    return guard._store.read(read)


def seller_view(guard: Guard, query: Mapping[str, str]) -> dict[str, Any]:
    host, store, tracker = (
        printable(query.get("host", "")),
        guard._store,
        ChangeTracker(guard.policy),
    )
    known = store.read(lambda ledger: SellerQueries(ledger.transaction).recent_endpoints(host))
    page = Page.asked_in(query, len(known), limits.CONSOLE_TOP_ROWS)
    return {
        "host": host,
        "spending": guard._books.spend("host", Selection(host=host)),
        "page": page,
        "endpoints": [
            read_endpoint(store, each, tracker) for each in known[page.offset : page.end]
        ],
    }
