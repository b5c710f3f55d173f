"""Shows what `pay` would do, without unlocking a key."""

from guard402.entry_points.commands import PayRequest, locked_signers
from guard402_cli.output import ExitCode, mute_library_log, show, show_json, tell
from guard402_cli.wording import describe

_VERDICTS = {"pay": "Would pay", "hold": "Would hold", "refuse": "Would refuse"}


def show_dry_run(request: PayRequest, as_json: bool) -> ExitCode:
    mute_library_log()
    signers = locked_signers(request.config)
    with request.payer(signers=signers) as payer, request.response(None) as response:
        decision = payer.check(response)
    if as_json:
        show_json(decision.to_json())
    else:
        show(f"{_VERDICTS[decision.verdict]} {describe(decision)}")
        if decision.id:
            show(f"To accept these terms: guard402 approve {decision.id}")
        elif decision.verdict == "refuse":
            show(decision.findings[0].fix)
    if not signers:
        tell("There is no key yet, so every network was considered. To make one: guard402 init")
    return ExitCode.GOOD if decision.verdict == "pay" else ExitCode.NO
