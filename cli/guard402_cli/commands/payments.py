from itertools import chain, islice
from typing import Annotated

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show, tell
from guard402_cli.shared_flags import (
    AsCsv,
    OnlyAgent,
    OnlyHost,
    Since,
    Until,
    check_one_format,
    tell_if_unknown,
)


def command(
    since: Since = None,
    until: Until = None,
    host: OnlyHost = None,
    agent: OnlyAgent = None,
    run: Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run.")] = None,
    undelivered: Annotated[
        bool,
        typer.Option("--undelivered", help="What was paid for and never came, with the evidence."),
    ] = False,
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, metavar="N", help="Only the latest N.")
    ] = None,
    as_csv: AsCsv = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List payments, oldest first, with settled and at-risk totals.

    In the CSV, sum the last column, spent_usd. It leaves out testnets and lapsed payments.
    """
    from guard402.entry_points.commands import books_of, known_agent, period_of
    from guard402.entry_points.formatting import describe_period
    from guard402_cli import statement

    check_one_format(as_csv, as_json)
    with guard402.Guard.from_config(config, signers=()) as guard:
        name = None if agent is None else known_agent(guard, agent).name
        books = books_of(guard)
        which = books.select(since, until, host, name, run, undelivered)
        rest = books.payments(which, limit)
        first = list(islice(rest, 1))  # A store that cannot be read fails before any output.
        if not first:
            tell_if_unknown(guard, host, run)
        payments, period = chain(first, rest), period_of(which)
        if which.has_period and not as_json:
            (tell if as_csv else show)(describe_period(period))
        if as_json:
            statement.show_json(payments, period.to_json())
        elif as_csv:
            statement.show_csv(payments)
        elif not first:
            where = f" to {which.host}" * bool(host) + " in that run" * bool(run)
            show(f"No {'undelivered ' * undelivered}payments{where}.")
        elif undelivered:
            statement.show_evidence(payments)
        else:
            statement.show_list(payments)
