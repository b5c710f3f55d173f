from itertools import chain, islice
from typing import Annotated

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show


def command(
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="Only this agent.")
    ] = None,
    run: Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run.")] = None,
    undelivered: Annotated[
        bool,
        typer.Option("--undelivered", help="What was paid for and never came, with the evidence."),
    ] = False,
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, metavar="N", help="Only the latest N.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List payments, oldest first, with settled and at-risk totals."""
    from guard402.entry_points.commands import known_agent, select, stream_payments
    from guard402_cli import statement

    if as_csv and as_json:
        raise typer.BadParameter("use --csv or --json, not both.")
    with guard402.Guard.from_config(config, signers=()) as guard:
        name = None if agent is None else known_agent(guard, agent).name
        which = select(guard, None, None, None, name)
        rest = stream_payments(guard, which._replace(run_id=run, undelivered=undelivered), limit)
        first = list(islice(rest, 1))  # A store that cannot be read fails before any output.
        payments = chain(first, rest)
        if as_json:
            statement.show_json(payments)
        elif as_csv:
            statement.show_csv(payments)
        elif not first:
            show(f"No {'undelivered ' * undelivered}payments{' in that run' if run else ''}.")
        elif undelivered:
            statement.show_evidence(payments)
        else:
            statement.show_list(payments)
