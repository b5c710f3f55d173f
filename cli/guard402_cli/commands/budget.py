from typing import Annotated

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show, show_json, show_table


def command(
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Show this run's budget too.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show how much of each budget is settled, at risk and left.

    At risk is signed, but not known to have settled. It counts as spent. The hour and the day are
    rolling windows.
    """
    from guard402.entry_points.commands import Headroom
    from guard402_cli.wording import dollars

    with guard402.Guard.from_config(config, signers=()) as guard:
        headroom = Headroom.of(guard, run)
    if as_json:
        show_json(headroom.to_json())
        return
    show_table(
        ["budget", "limit", "settled", "at risk", "left"],
        (
            [
                f"{budget.name} (testnets)" if budget.testnet else budget.name,
                *map(dollars, (budget.limit, budget.settled, budget.at_risk, budget.remaining)),
            ]
            for budget in headroom.budgets
        ),
    )
    cap = headroom.per_payment
    show("\nOne payment has no cap." if cap is None else f"\nOne payment: {dollars(cap)} at most.")
    if headroom.frozen:
        show("Frozen: nothing will be paid. To undo: guard402 freeze --off")
