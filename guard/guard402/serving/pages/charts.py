"""Works out where the parts of a chart go. The macros in `templates/macros.html` draw them.

Across, a position is a percentage, and down it is in pixels. So a chart fills any width, and its
text keeps its size. Every scale starts at zero, so that a small change looks small.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from guard402.model.addresses import canonical_address

if TYPE_CHECKING:
    from guard402.sellers.endpoint_history import EndpointHistory

_TOP, _BOTTOM = 18, 174  # of the plot, in a picture that the macros make 200 px high
_MOST_BARS = 93  # three months of days; more would be under 3 px wide on a phone
_WIDEST_BAR = 8.0
_PRICE_COLUMNS = 100  # prices that share one of these are drawn together


class Bar(NamedTuple):
    """What was spent in one period. A period with nothing needs a bar too."""

    label: str
    settled: Decimal
    at_risk: Decimal


class PricePoint(NamedTuple):
    """A price that stood from `at` until the next point."""

    at: datetime
    usd: Decimal
    pay_to: str = ""
    refused: bool = False


class Level(NamedTuple):
    y: float
    label: str


class Tick(NamedTuple):
    x: float
    label: str
    anchor: str


class Column(NamedTuple):
    bar: Bar
    x: float
    width: float
    settled_y: float
    settled_height: float
    at_risk_y: float
    at_risk_height: float


class BarGeometry(NamedTuple):
    levels: list[Level]
    ticks: list[Tick]
    columns: list[Column]
    periods_per_bar: int


class Mark(NamedTuple):
    point: PricePoint
    x: float
    y: float


class PriceGeometry(NamedTuple):
    levels: list[Level]
    ticks: list[Tick]
    line: str  # an SVG path
    dots: list[Mark]
    payee_marks: list[Mark]
    payee_changes: int


class _Scale:
    """Dollars from zero to a round amount that is at least `highest`."""

    def __init__(self, highest: Decimal) -> None:
        highest = highest or Decimal(1)
        steps = (Decimal(n).scaleb(highest.adjusted()) for n in (1, 2, 3, 4, 5, 6, 8, 10))
        self._top = next(step for step in steps if step >= highest)

    def height(self, usd: Decimal) -> float:
        """Any amount above zero gets a pixel, so that it can be told from nothing."""
        return max(round(float(usd / self._top) * (_BOTTOM - _TOP), 1), 1) if usd else 0

    def y(self, usd: Decimal) -> float:
        return round(_BOTTOM - self.height(usd), 1)

    def levels(self) -> list[Level]:
        return [Level(self.y(usd), _short(usd)) for usd in (Decimal(0), self._top / 2, self._top)]


def _short(usd: Decimal) -> str:
    """An amount that fits beside the axis, whatever a seller asked for."""
    usd = usd.normalize()
    if not -6 <= usd.adjusted() <= 5:
        return f"${usd:e}"
    return f"${usd:,.2f}" if usd.as_tuple().exponent == -1 else f"${usd:,f}"


def bar_geometry(periods: Sequence[Bar]) -> BarGeometry:
    """Lays out one or more periods, oldest first. If they are many, neighbours are added up."""
    each = -(-len(periods) // _MOST_BARS)
    bars = [_merged(periods[start : start + each]) for start in range(0, len(periods), each)]
    scale = _Scale(max(bar.settled + bar.at_risk for bar in bars))
    slot = 100 / len(bars)
    width = min(slot * 0.75, _WIDEST_BAR)
    columns = [
        Column(
            bar,
            round(slot * (index + 0.5) - width / 2, 2),
            round(width, 2),
            scale.y(bar.settled),
            scale.height(bar.settled),
            round(scale.y(bar.settled) - scale.height(bar.at_risk), 1),
            scale.height(bar.at_risk),
        )
        for index, bar in enumerate(bars)
    ]
    if len(bars) <= 3:
        ticks = [Tick(round(c.x + width / 2, 2), c.bar.label, "middle") for c in columns]
    else:
        ticks = [Tick(0, periods[0].label, "start"), Tick(100, periods[-1].label, "end")]
    return BarGeometry(scale.levels(), ticks, columns, each)


def _merged(bars: Sequence[Bar]) -> Bar:
    return Bar(
        f"{bars[0].label} to {bars[-1].label}" if bars[1:] else bars[0].label,
        sum((bar.settled for bar in bars), Decimal(0)),
        sum((bar.at_risk for bar in bars), Decimal(0)),
    )


def price_points(endpoint: "EndpointHistory") -> list[PricePoint]:
    return [
        PricePoint(quote.first_seen, quote.usd, quote.terms.pay_to, bool(quote.refusal))
        for quote in endpoint.quotes
        if quote.terms and quote.usd is not None
    ]


def price_geometry(points: Sequence[PricePoint], until: datetime | None = None) -> PriceGeometry:
    """Lays out one or more prices, oldest first, as steps. The last one stands `until` then."""
    start = min(point.at for point in points)
    end = max(until or start, *(point.at for point in points))
    scale = _Scale(max(point.usd for point in points))

    def x(at: datetime) -> float:
        return round(100 * ((at - start) / (end - start)), 2) if end > start else 50

    marks = [Mark(point, x(point.at), scale.y(point.usd)) for point in points]
    changes = list(_payee_changes(marks))
    columns = list(_by_column(marks))
    steps = "".join(f"H{mark.x}V{mark.y}" for column in columns for mark in _outline(column))
    dots = [_most_telling(column) for column in columns]
    if len(marks) <= _PRICE_COLUMNS:
        dots = marks
    elif len(dots) > _PRICE_COLUMNS / 2:  # A dot in most columns would hide the line.
        dots = [dot for dot in dots if dot.point.refused]
    return PriceGeometry(
        scale.levels(),
        _time_ticks(start, end),
        f"M{marks[0].x} {marks[0].y}{steps}H{x(end)}",
        dots,
        [column[-1] for column in _by_column(changes)],
        len(changes),
    )


def _payee_changes(marks: Sequence[Mark]) -> Iterator[Mark]:
    known = ""
    for mark in marks:
        payee = canonical_address(mark.point.pay_to)
        if known and payee and payee != known:
            yield mark
        known = payee or known


def _by_column(marks: Iterable[Mark]) -> Iterator[list[Mark]]:
    for _, column in groupby(marks, lambda mark: int(mark.x * _PRICE_COLUMNS / 100)):
        yield list(column)


def _outline(column: list[Mark]) -> list[Mark]:
    """The lowest, the highest and the last price of a column, so that no spike is lost."""
    places = range(len(column))
    extremes = (extreme(places, key=lambda place: column[place].y) for extreme in (min, max))
    return [column[place] for place in sorted({*extremes, places[-1]})]


def _most_telling(column: list[Mark]) -> Mark:
    return max(column, key=lambda mark: (mark.point.refused, mark.point.usd))


def _time_ticks(start: datetime, end: datetime) -> list[Tick]:
    if start == end:
        return [Tick(50, f"{start:%Y-%m-%d %H:%M %Z}", "middle")]
    if end - start >= timedelta(days=2):
        return [Tick(0, f"{start:%Y-%m-%d}", "start"), Tick(100, f"{end:%Y-%m-%d}", "end")]
    clock = "%H:%M" if end - start >= timedelta(minutes=10) else "%H:%M:%S"
    day = "" if end.date() == start.date() else "%m-%d "
    return [
        Tick(0, start.strftime(f"%Y-%m-%d {clock}"), "start"),
        Tick(100, end.strftime(f"{day}{clock} %Z"), "end"),
    ]
