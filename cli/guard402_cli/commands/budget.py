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
    from guard402_cli.decisions import dollars

    with guard402.Guard.from_config(config, signers=()) as guard:
        budgets, frozen, cap = guard.budgets(run=run), guard.frozen, guard.policy.per_payment
    if as_json:
        rows = [budget.to_json() for budget in budgets]
        per_payment = None if cap is None else str(cap)
        show_json({"budgets": rows, "per_payment": per_payment, "frozen": frozen})
        return
    show_table(
        ["budget", "limit", "settled", "at risk", "left"],
        (
            [
                f"{budget.name} (testnets)" if budget.testnet else budget.name,
                *map(dollars, (budget.limit, budget.settled, budget.at_risk, budget.remaining)),
            ]
            for budget in budgets
        ),
    )
    show("\nOne payment has no cap." if cap is None else f"\nOne payment: {dollars(cap)} at most.")
    if frozen:
        show("Frozen: nothing will be paid. To undo: guard402 freeze --off")
