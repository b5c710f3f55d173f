"""The Spend view: the budgets now, a period's totals, and the latest payments."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from guard402.facade.guard import Guard
from guard402.model import limits
from guard402.reports.spending import Spending
from guard402.reports.usage import BudgetUsage
from guard402.serving.pages.charts import Bar

_USUAL_PERIOD = "30d"


class PeriodChoice(NamedTuple):
    label: str
    first: date
    last: date
    by: Literal["day", "month"] = "day"


def spend_view(guard: Guard, query: Mapping[str, str]) -> dict[str, Any]:
    periods = _periods(date.fromtimestamp(guard._store.read(lambda ledger: ledger.now)))
    chosen = query["period"] if query.get("period") in periods else _USUAL_PERIOD
    period, books, top = periods[chosen], guard._books, limits.CONSOLE_TOP_ROWS
    which = books.select(period.first, period.last)
    over_time = books.spend(period.by, which)
    day, *other_budgets = guard.budgets()
    return {
        "budgets": [day, *sorted(other_budgets, key=_share_used, reverse=True)],
        "periods": periods,
        "chosen": chosen,
        "spending": over_time,
        "bars": list(_bars(period, over_time)),
        "sellers": books.spend("host", which).rows,
        "agents": books.spend("agent", which).rows,
        "refused": books.refused(which),
        "payments": guard.payments(limit=top)[::-1],
        "undelivered": guard.payments(undelivered=True, limit=top)[::-1],
    }


def _periods(today: date) -> dict[str, PeriodChoice]:
    first = today.replace(day=1)
    before = first - timedelta(1)
    eleven_months_back = (first - timedelta(320)).replace(day=1)
    return {
        "7d": PeriodChoice("7 days", today - timedelta(6), today),
        "30d": PeriodChoice("30 days", today - timedelta(29), today),
        "this-month": PeriodChoice("This month", first, today),
        "last-month": PeriodChoice("Last month", before.replace(day=1), before),
        "12mo": PeriodChoice("12 months", eleven_months_back, today, "month"),
    }


def _bars(period: PeriodChoice, spending: Spending) -> Iterator[Bar]:
    """A report runs from its first payment to its last, and the chart shows the whole period."""
    rows = {row.key: row for row in spending.rows}
    days = (period.first + timedelta(n) for n in range((period.last - period.first).days + 1))
    for key in dict.fromkeys(f"{day:%Y-%m}" if period.by == "month" else str(day) for day in days):
        row = rows.get(key)
        yield Bar(key, row.settled, row.at_risk) if row else Bar(key, Decimal(0), Decimal(0))


def _share_used(budget: BudgetUsage) -> Decimal:
    return budget.spent / budget.limit if budget.limit else Decimal(0)
