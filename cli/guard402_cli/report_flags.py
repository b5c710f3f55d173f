"""The flags that `payments` and `spend` share."""

from typing import Annotated

import typer

_SINCE = "From this time, such as 2026-11, 2026-11-01 14:00, nov 3, yesterday, last month or 7d."
_UNTIL = "Up to this time. A day or a month is included whole."

Since = Annotated[str | None, typer.Option("--since", metavar="WHEN", help=_SINCE)]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help=_UNTIL)]
OnlyHost = Annotated[
    str | None, typer.Option("--host", metavar="HOST", help="Only this seller. A URL will do.")
]
OnlyAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


def check_one_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise typer.BadParameter("use --csv or --json, not both.")
