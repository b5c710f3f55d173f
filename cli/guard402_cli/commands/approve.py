from typing import Annotated

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, show, show_json


def command(
    hold_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="From the refusal, or from the list.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Accept a held payment's terms. With no id, list what is held."""
    from guard402_cli.wording import describe, terms

    with guard402.Guard.from_config(config, signers=()) as guard:
        if hold_id is not None:
            decision = guard.approve(hold_id)
            if as_json:
                show_json({"approved": decision.to_json()})
            else:
                show(f"Approved {terms(decision)}.\nNothing is paid yet: repeat the request.")
            return
        holds = guard.holds()
    if as_json:
        show_json({"holds": [hold.to_json() for hold in holds]})
        return
    for hold in holds:
        show(f"{hold.id}  {describe(hold)}")
    show("\nTo accept one: guard402 approve ID" if holds else "Nothing is held.")
