from typing import Annotated

import typer

import guard402
from guard402_cli.operators import require_operator
from guard402_cli.output import AsJson, ConfigFile, show, show_json


def command(
    off: Annotated[bool, typer.Option("--off", help="Allow payments again.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Stop every process that shares the store from paying, at once."""
    if off:
        require_operator()
    with guard402.Guard.from_config(config, signers=()) as guard:
        if off:
            guard.unfreeze()
        else:
            guard.freeze()
    if as_json:
        show_json({"frozen": not off})
    elif off:
        show("Payments are allowed.")
    else:
        show("Frozen: no process that shares this store will pay. To undo: guard402 freeze --off")
        show("A signature that was already sent can be cashed until it expires.")
