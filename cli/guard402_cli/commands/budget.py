from typing import Annotated

import typer

import guard402
from guard402.entry_points.formatting import dollars
from guard402_cli.output import AsJson, ConfigFile, show, show_json, show_table
from guard402_cli.shared_flags import tell_if_unknown

_COLUMNS = {
    "limit": "limit",
    "settled": "settled",
    "at risk": "at_risk",
    "of which ceilings": "open_ceilings",
    "left": "remaining",
}


def command(
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="NAME", help="Show this agent's budgets too.")
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Show this run's budget too.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show how much of each budget is settled, at risk and left.

    At risk is signed, but not known to have settled. It counts as spent. So does a metered call's
    ceiling, until two RPCs show its charge. The hour and the day are rolling windows.
    """
    from guard402.entry_points.commands import Headroom, agent_command, known_agent
    from guard402_cli.wording import CEILING_NOTE

    with guard402.Guard.from_config(config, signers=()) as guard:
        whose = None if agent is None else known_agent(guard, agent)
        headroom = Headroom.of(guard, whose, run)
        tell_if_unknown(guard, run=run)
        are_all_frozen, is_agent_frozen = guard.frozen, whose is not None and whose.frozen
    if as_json:
        show_json(headroom.to_json())
        return
    has_ceilings = any(budget.open_ceilings for budget in headroom.budgets)
    columns = {
        heading: field
        for heading, field in _COLUMNS.items()
        if has_ceilings or field != "open_ceilings"
    }
    show_table(
        ["budget", *columns],
        (
            [
                f"{budget.name} (testnets)" if budget.testnet else budget.name,
                *(dollars(getattr(budget, field)) for field in columns.values()),
            ]
            for budget in headroom.budgets
        ),
    )
    if has_ceilings:
        show(f"\n{CEILING_NOTE}: guard402 status")
    cap = headroom.per_payment
    show("\nOne payment has no cap." if cap is None else f"\nOne payment: {dollars(cap)} at most.")
    if whose and is_agent_frozen:
        show(f"The agent is frozen. To undo: {agent_command('freeze', whose.name, '--off')}")
    if are_all_frozen:
        show("Frozen: nothing will be paid. To undo: guard402 freeze --off")
