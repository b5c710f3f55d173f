"""What was spent, as text and as CSV."""

from collections.abc import Sequence

from guard402 import Spending, SpendRow
from guard402.entry_points.formatting import describe_period, dollars
from guard402_cli.output import show
from guard402_cli.spending.chart import Line, bar_legend, dollar_column, show_chart, show_note
from guard402_cli.spreadsheet import show_csv
from guard402_cli.wording import CEILING_NOTE, narrowed_to

_SHOWN = ("spent", "settled", "at_risk", "undelivered")
_AMOUNTS = ("spent", "settled", "at_risk", "open_ceilings", "undelivered", "fees")
_OVERLAP = "Spent is settled plus at risk. Undelivered is a part of those, and not extra."


def show_as_text(report: Spending) -> None:
    show_note(describe_period(report))
    if report.rows:
        show_note(f"Real money{narrowed_to(report.host, report.agent)}:")
        _show_table(report.by, report.rows, report.totals)
    else:
        show_note(f"No real money was spent{narrowed_to(report.host, report.agent)}.")
    if report.testnet_rows:
        show("\nTestnets, which are not real money:")
        _show_table(report.by, report.testnet_rows, report.testnet_totals)
    if report.rows or report.testnet_rows:
        show()
        show_note(f"{_OVERLAP} {bar_legend('settled', 'at risk')}".strip())
    if report.totals.open_ceilings or report.testnet_totals.open_ceilings:
        show_note(f"{CEILING_NOTE}: guard402 status")


def _show_table(by: str, rows: Sequence[SpendRow], totals: SpendRow) -> None:
    columns = [dollar_column([getattr(row, name) for row in (*rows, totals)]) for name in _SHOWN]
    columns.append([f"{row.payments:,}" for row in (*rows, totals)])
    *figures, last_figures = zip(*columns, strict=True)
    headings = [name.replace("_", " ").upper() for name in (*_SHOWN, "payments")]
    lines = (
        Line(_name(by, row), cells, row.settled, row.at_risk)
        for row, cells in zip(rows, figures, strict=True)
    )
    show()
    show_chart([Line(by.upper(), headings), *lines, Line("Total", last_figures)], optional=1)
    if totals.fees:
        show_note(f"Of what was spent, {dollars(totals.fees)} is fees for second opinions.")
    if totals.open_ceilings:
        show_note(f"Of what is at risk, {dollars(totals.open_ceilings)} is open ceilings.")


def _name(by: str, row: SpendRow) -> str:
    return "/".join(filter(None, (row.agent, row.key))) or f"(no {by})"


def show_as_csv(report: Spending) -> None:
    """One row a key and none of totals, with testnets in columns of their own: all safe to sum."""
    figures = ["payments", *(f"{name}_usd" for name in _AMOUNTS)]
    figures += [f"testnet_{name}" for name in figures]
    merged: dict[tuple[str | None, str | None], dict[str, object]] = {}
    for prefix, rows in (("", report.rows), ("testnet_", report.testnet_rows)):
        for row in rows:
            cells = merged.setdefault((row.key, row.agent), dict.fromkeys(figures, 0))
            cells |= {"agent": row.agent, report.by: row.key, "time_zone": report.time_zone}
            cells[f"{prefix}payments"] = row.payments
            cells |= {f"{prefix}{name}_usd": getattr(row, name) for name in _AMOUNTS}
    keys = sorted(merged) if report.by in ("day", "month") else list(merged)
    labels = ["run", "agent"] if report.by == "run" else [report.by]
    show_csv([*labels, *figures, "time_zone"], (merged[key] for key in keys))
