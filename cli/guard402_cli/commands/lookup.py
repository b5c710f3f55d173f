from typing import TYPE_CHECKING, Annotated, Any

import typer

from guard402.entry_points.formatting import excerpt
from guard402_cli.output import (
    AsJson,
    ConfigFile,
    ExitCode,
    finish,
    show,
    show_error,
    show_json,
    show_table,
)
from guard402_cli.remote import fee_guard

if TYPE_CHECKING:
    from guard402 import AgentLookup

_COLUMNS = ("id", "price_usd", "pass_rate", "stale", "method", "endpoint")


def command(
    task: Annotated[
        str | None, typer.Argument(metavar="TASK", help="Such as web-search. Omit it to list them.")
    ] = None,
    max_price: Annotated[
        str | None, typer.Option("--max-price", metavar="DOLLARS", help="For one call.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="How many to show, up to 20.")
    ] = None,
    free_only: Annotated[
        bool, typer.Option("--free-only", help="Stop when the day's free lookups are used up.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Find paid services for a task, from 402xAgent.

    Five lookups a day are free, then each is $0.02. Exits 0 if any is found, 1 if none, 3 if no
    answer came, and 4 if a fee was sent for none.
    """
    from guard402 import AgentClient, ServiceError
    from guard402.entry_points.formatting import object_at

    if task is None and (max_price is not None or limit is not None):
        raise typer.BadParameter("--max-price and --limit go with a TASK.")
    with fee_guard(config) as guard:
        client = AgentClient(guard)
        if task is None:
            tasks = client.tasks()
            if as_json:
                show_json(tasks.to_json())
            else:
                show("\n".join(map(excerpt, object_at(tasks.raw, "tasks"))))
            return
        try:
            found = client.lookup(task, max_price=max_price, limit=limit, free_only=free_only)
        except ServiceError as error:
            show_error(error.to_json(), as_json)
            finish(ExitCode.UNDELIVERED if error.fee else ExitCode.UNDETERMINED)
    if as_json:
        show_json(found.to_json())
    else:
        _show_found(found)
    finish(ExitCode.GOOD if found.results else ExitCode.NO)


def _show_found(found: "AgentLookup") -> None:
    from guard402_cli.wording import describe_fee

    if found.results:
        show_table(_COLUMNS, map(_row, found.results))
    else:
        show("No service matches. To list the tasks: guard402 lookup")
    for row in found.facts_only:
        show(f"Not ranked: {excerpt(row.get('id'))}, {excerpt(row.get('facts_only_reason'), 200)}")
    show(f"\nFee: {describe_fee(found.fee)}")


def _row(row: dict[str, Any]) -> list[str | None]:
    return [None if row.get(name) is None else excerpt(row[name], 2048) for name in _COLUMNS]
