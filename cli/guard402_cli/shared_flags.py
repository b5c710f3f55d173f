"""Flags that several commands share, and the checks on them. See also `probing/flags.py`."""

from pathlib import Path
from typing import Annotated

import typer

import guard402
from guard402_cli.output import tell

_SINCE = "From this time, such as 2026-11, 2026-11-01 14:00, nov 3, yesterday, last month or 7d."
_UNTIL = "Up to this time. A day or a month is included whole."

Since = Annotated[str | None, typer.Option("--since", metavar="WHEN", help=_SINCE)]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help=_UNTIL)]
OnlyHost = Annotated[
    str | None, typer.Option("--host", metavar="HOST", help="Only this seller. A URL will do.")
]
OnlyAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write a web page.")]
Sign = Annotated[bool, typer.Option("--sign", help="Print signed JSON.")]
PayAs = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Pay as this agent.")]
Tunnel = Annotated[
    list[str] | None,
    typer.Option("--tunnel", metavar="HOST", help="Never decrypt this host. Repeatable."),
]

SIGN_EXCLUDES_REMOTE = "--sign covers our report alone, so it excludes --remote."


def check_one_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise typer.BadParameter("use --csv or --json, not both.")


def tell_if_unknown(
    guard: "guard402.Guard", host: str | None = None, run: str | None = None
) -> None:
    """An empty report on a misspelt name must not read as "nothing was spent"."""
    from guard402.entry_points.commands import books_of
    from guard402.entry_points.formatting import quoted

    books = books_of(guard)
    host_only, run_only = books.select(host=host), books.select(run=run)
    for kind, name, which in (("host", host, host_only), ("run", run, run_only)):
        if name and not any(books.payments(which, 1)):
            tell(f"No payment on record has the {kind} {quoted(name)}.")
            tell(f"To list the {kind}s: guard402 spend --by {kind}")
