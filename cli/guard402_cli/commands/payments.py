from typing import Annotated

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show, show_json


def command(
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
    from guard402_cli import statement

    if as_csv and as_json:
        raise typer.BadParameter("use --csv or --json, not both.")
    with guard402.Guard.from_config(config, signers=()) as guard:
        payments = guard.payments(run=run, undelivered=undelivered, limit=limit)
    if as_json:
        show_json(statement.to_json(payments))
    elif as_csv:
        statement.show_csv(payments)
    elif not payments:
        show(f"No {'undelivered ' * undelivered}payments{' in that run' if run else ''}.")
    elif undelivered:
        statement.show_evidence(payments)
    else:
        statement.show_list(payments)
