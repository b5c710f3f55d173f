"""History for a terminal, and the wording that the web page shares."""

from collections.abc import Sequence
from decimal import Decimal

from guard402.entry_points.commands import EndpointHistory, HistoryReport, PastQuote, SellerHistory
from guard402.entry_points.formatting import dollars, excerpt, iso, network_name, printable
from guard402_cli.output import show, show_table

NOTHING = "Nothing is on record. Payments, capture, check, preflight, scan and watch add to it."
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_PRICES = 40


def show_history(past: HistoryReport) -> None:
    if not past.sellers:
        show(NOTHING)
    for seller in past.sellers:
        show(f"{printable(seller.host)}: {_standing(seller)}")
        parts = seller.reputation.breakdown.items()
        show("  " + " · ".join(f"{name} {p['points']:.3g}/{p['weight']}" for name, p in parts))
        for endpoint in seller.endpoints:
            _show_endpoint(endpoint)
        show()
    if past.omitted:
        show(omitted(past))


def _show_endpoint(endpoint: EndpointHistory) -> None:
    show("\n" + printable(f"{endpoint.method} {endpoint.url}"))
    if prices := endpoint.prices:
        show(f"{_sparkline(prices[-_SPARKLINE_PRICES:])}  {_price_range(prices)}")
    show(_stability(endpoint))
    if endpoint.quotes:
        rows = [
            (q.id, iso(q.first_seen), q.sightings, dollars(q.usd), q.refusal, news(endpoint, q))
            for q in endpoint.quotes
        ]
        show_table(("id", "first seen", "times", "price", "refused", "what changed"), rows)
        if description := endpoint.quotes[-1].description:
            show(f"The seller says: {excerpt(description, 200)}")


def _sparkline(prices: Sequence[Decimal]) -> str:
    low, span = min(prices), (max(prices) - min(prices)) or 1
    return "".join(_BARS[round((price - low) / span * (len(_BARS) - 1))] for price in prices)


def _price_range(prices: Sequence[Decimal]) -> str:
    spread = f", low {dollars(min(prices))}, high {dollars(max(prices))}" if prices[1:] else ""
    return f"last {dollars(prices[-1])}{spread}"


def _standing(seller: SellerHistory) -> str:
    rated = seller.reputation
    score = f"{rated.score} ({rated.band}, confidence {rated.confidence})"
    if rated.score is None:
        score = "insufficient_data (it takes 5 observations and 2 days)"
    capped = ", capped because few probes could be paid" if rated.capped else ""
    paid = f" · delivered: {seller.delivered} of {seller.paid}" if seller.paid else ""
    record = f"observations: {rated.observations} · days: {rated.tracking_days}"
    return f"reputation {score}{capped}\n  {record}{paid}"


def _stability(endpoint: EndpointHistory) -> str:
    summary = endpoint.summary
    if summary.stable_since is None:
        return "The last probe met no challenge."
    changed = iso(summary.last_changed) if summary.last_changed else "never"
    drift = {True: "yes", False: "no", None: "unknown"}[summary.drift]
    return f"stable since: {iso(summary.stable_since)}\nlast changed: {changed} · drift: {drift}"


def news(endpoint: EndpointHistory, quote: PastQuote) -> str:
    if quote is endpoint.quotes[0]:
        terms = quote.terms
        return "first on record" + (
            f", to {terms.pay_to} on {network_name(terms.network)}" if terms else ""
        )
    changes = "; ".join(f"{change.message} ({change.rule})" for change in quote.changes)
    return changes + ("" if quote.same_request else ", for another request") if changes else "-"


def omitted(past: HistoryReport) -> str:
    return f"Older endpoints not shown: {past.omitted}. Name a host, or raise --limit."
