from typing import TYPE_CHECKING, Annotated, Any

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show_json, tell
from guard402_cli.shared_flags import (
    AsCsv,
    OnlyAgent,
    OnlyHost,
    Since,
    Until,
    check_one_format,
    tell_if_unknown,
)

if TYPE_CHECKING:
    from guard402.entry_points.commands import Refused

_BY = "day (the default), month, host, agent, run or task. With --refused: reason, host or agent."


def command(
    by: Annotated[str | None, typer.Option("--by", metavar="WHAT", help=_BY)] = None,
    since: Since = None,
    until: Until = None,
    host: OnlyHost = None,
    agent: OnlyAgent = None,
    refused: Annotated[
        bool, typer.Option("--refused", help="Show what was refused or held, and why.")
    ] = False,
    as_csv: AsCsv = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Add up what was spent, or what was refused.

    Days are those of this machine's time zone, or of TZ.
    """
    from guard402.entry_points.commands import known_agent
    from guard402.entry_points.formatting import describe_period
    from guard402_cli.spending import refusals, report

    check_one_format(as_csv, as_json)
    grouping: Any = by and by.strip().lower()
    with guard402.Guard.from_config(config, signers=()) as guard:
        if refused:
            result: Any = _refused(guard, grouping, since, until, host, agent)
        else:
            name = None if agent is None else known_agent(guard, agent).name
            result = guard.spend(grouping or "day", since=since, until=until, host=host, agent=name)
        if not (result.rows or (not refused and result.testnet_rows)):
            tell_if_unknown(guard, host)
    view = refusals if refused else report
    if as_json:
        show_json(result.to_json())
    elif as_csv:
        if result.since or result.until:
            tell(describe_period(result))
        view.show_as_csv(result)
    else:
        view.show_as_text(result)


def _refused(
    guard: "guard402.Guard",
    by: str | None,
    since: str | None,
    until: str | None,
    host: str | None,
    agent: str | None,
) -> "Refused":
    from guard402.entry_points.commands import books_of, known_agent

    books = books_of(guard)
    # An agent that has only ever been refused is not stored.
    if agent is not None:
        ever = books.refused(books.select(agent=agent.strip()))
        agent = agent.strip() if ever.rows else known_agent(guard, agent).name
    return books.refused(books.select(since, until, host, agent), by)
