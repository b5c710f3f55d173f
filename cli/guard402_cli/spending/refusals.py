"""What was refused, as text and as CSV."""

from guard402.entry_points.commands import Refused, RefusedRow
from guard402.entry_points.formatting import describe_period
from guard402_cli.output import show
from guard402_cli.spending.chart import Line, dollar_column, show_chart, show_note
from guard402_cli.spreadsheet import show_csv
from guard402_cli.wording import narrowed_to


def show_as_text(report: Refused) -> None:
    show_note(describe_period(report))
    whose = narrowed_to(report.host, report.agent)
    if not report.rows:
        show_note(f"Nothing was refused{whose}.")
        return
    rows = (*report.rows, report.totals)
    columns = {
        "TIMES": [f"{row.times:,}" for row in rows],
        "ASKED": dollar_column([row.asked for row in rows]),
    }
    if report.totals.testnet_asked:
        columns["ON TESTNETS"] = dollar_column([row.testnet_asked for row in rows])
    *figures, last_figures = zip(*columns.values(), strict=True)
    lines = (
        Line(_name(row), cells, row.times) for row, cells in zip(report.rows, figures, strict=True)
    )
    show_note(f"Refused{whose}:")
    show()
    heading = Line(", ".join(report.by).upper(), list(columns))
    show_chart([heading, *lines, Line("Total", last_figures)])
    show()
    show_note("Asked adds up every try, so it is not money saved.")
    show_note("To see what a reason means: guard402 rules REASON")


def _name(row: RefusedRow) -> str:
    return ", ".join(filter(None, (row.reason, row.host, row.agent))) or "(no agent)"


def show_as_csv(report: Refused) -> None:
    rows = (
        row.to_json()
        | {"asked_usd": row.asked, "testnet_asked_usd": row.testnet_asked}
        | {"time_zone": report.time_zone}
        for row in report.rows
    )
    show_csv([*report.by, "times", "asked_usd", "testnet_asked_usd", "last_at", "time_zone"], rows)
