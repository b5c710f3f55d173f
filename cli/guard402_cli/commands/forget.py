from typing import Annotated

import typer

import guard402
from guard402_cli.operators import require_operator
from guard402_cli.output import AsJson, ConfigFile, show, show_json

_NAMES = {
    "baselines": "baseline",
    "family_prices": "family price",
    "probes": "probe",
    "holds": "hold",
    "approvals": "approval",
    "denials": "denial",
}


def command(
    subject: Annotated[
        str, typer.Argument(metavar="HOST|URL", help="A whole seller, or one of its URLs.")
    ],
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Drop a seller's baselines, probes and holds. Payments stay."""
    from guard402_cli.wording import counted

    require_operator()
    with guard402.Guard.from_config(config, signers=()) as guard:
        forgotten = guard.forget(subject)
    if as_json:
        show_json({"forgotten": forgotten.to_json()})
        return
    counts = {name: getattr(forgotten, field) for field, name in _NAMES.items()}
    dropped = [counted(count, name) for name, count in counts.items() if count]
    if dropped:
        show(f"Forgot {forgotten.subject}: {', '.join(dropped)}.")
        show("Its next quote will be trusted as a first one. No payment was dropped.")
    else:
        show(f"Nothing was left to forget of {forgotten.subject}.")
