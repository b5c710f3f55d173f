"""History as one web page."""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from guard402.entry_points.commands import EndpointHistory, HistoryReport, SellerHistory
from guard402.entry_points.formatting import iso
from guard402_cli.drifting import history_text as words
from guard402_cli.html import Html, page, table, tag
from guard402_cli.wording import dollars

_STYLE = """
h2 { font-size: 1.3rem; border-top: 2px solid var(--line); padding-top: 1rem }
h3 { font-size: 1rem; margin: 1.8rem 0 .3rem }
h4 { font-size: .9rem; margin: 1rem 0 0 }
h2, h3 { overflow-wrap: anywhere }
svg { display: block; width: 100%; max-width: 48rem; font-size: 12px }
svg text { fill: var(--dim) }
svg line { stroke: var(--line) }
polyline { fill: none; stroke: light-dark(#0b57d0, #79b8ff); stroke-width: 2 }
circle { fill: light-dark(#0b57d0, #79b8ff) }
circle.bad { fill: currentColor }
"""
_WIDTH, _HEIGHT = 760, 180
_LEFT, _RIGHT, _TOP, _BOTTOM = 80, 748, 14, 154


def history_page(past: HistoryReport) -> str:
    lead = f"From your own record, as of {iso(past.as_of)}. Red points are refused quotes."
    body = [tag("p", lead if past.sellers else words.NOTHING, class_="dim")]
    body += [part for seller in past.sellers for part in _seller(seller)]
    if past.omitted:
        body.append(tag("p", words.omitted(past), class_="dim"))
    return page("Quote history", *body, style=_STYLE)


def _seller(seller: SellerHistory) -> Iterator[Html]:
    yield tag("h2", seller.host)
    yield tag("p", words.standing(seller))
    parts = seller.reputation.breakdown
    yield table(list(parts), [[f"{p['points']:.3g} of {p['weight']}" for p in parts.values()]])
    for endpoint in seller.endpoints:
        yield from _endpoint(endpoint)


def _endpoint(endpoint: EndpointHistory) -> Iterator[Html]:
    yield tag("h3", f"{endpoint.method} {endpoint.url}")
    if endpoint.quotes and endpoint.quotes[-1].description:
        yield tag("p", f"The seller says: {endpoint.quotes[-1].description}", class_="dim")
    yield tag("p", words.stability(endpoint))
    if endpoint.prices:
        yield _chart(endpoint)
    changes = [
        (q.id, iso(q.first_seen), dollars(q.usd), words.news(endpoint, q))
        for q in endpoint.quotes
        if q.changes or q is endpoint.quotes[0]
    ]
    if changes:
        yield tag("h4", "Changes")
        yield table(("id", "first seen", "price", "what changed"), changes)
    refused = [
        (q.id, iso(q.last_seen), dollars(q.usd), q.sightings, q.refusal)
        for q in endpoint.quotes
        if q.refusal
    ]
    if refused:
        yield tag("h4", "Refused quotes", class_="bad")
        yield table(("id", "last seen", "price", "times", "reason"), refused)


def _chart(endpoint: EndpointHistory) -> Html:
    """A step chart from zero, so that a small change looks small."""
    priced = [(quote, quote.usd) for quote in endpoint.quotes if quote.usd is not None]
    start, end = priced[0][0].first_seen, max(quote.last_seen for quote, _ in priced)
    top = max(endpoint.prices)

    def x(at: datetime) -> float:
        return round(
            _LEFT + (_RIGHT - _LEFT) * ((at - start) / (end - start) if end > start else 0)
        )

    def y(usd: Decimal) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * usd / (top or 1))

    parts = []
    for level in (Decimal(0), top):
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(level), y2=y(level)))
        parts.append(tag("text", dollars(level), x=_LEFT - 8, y=y(level) + 4, text_anchor="end"))
    parts.append(tag("text", iso(start), x=_LEFT, y=_HEIGHT - 6))
    parts.append(tag("text", iso(end), x=_RIGHT, y=_HEIGHT - 6, text_anchor="end"))
    ends = [quote.first_seen for quote, _ in priced[1:]] + [end]
    corners = (
        f"{x(at)},{y(usd)}"
        for (quote, usd), until in zip(priced, ends, strict=True)
        for at in (quote.first_seen, until)
    )
    parts.append(tag("polyline", points=" ".join(corners)))
    for quote, usd in priced:
        tip = tag("title", f"{quote.id}: {dollars(usd)} {quote.refusal or ''}".strip())
        look = "bad" if quote.refusal else None
        parts.append(tag("circle", tip, cx=x(quote.first_seen), cy=y(usd), r=4, class_=look))
    label = f"Price over time: {words.price_range(endpoint.prices)}"
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=label)
