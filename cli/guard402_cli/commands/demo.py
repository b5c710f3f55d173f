from typing import Annotated

import typer

from guard402_cli.output import AsJson, mute_library_log, show, show_json, tell


def command(
    console: Annotated[
        bool, typer.Option("--console", help="Serve the console, filled from sandbox sellers.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """See the guard at work. It needs no network, key or config."""
    mute_library_log()
    if console:
        _serve_console(as_json)
    else:
        _show_steps(as_json)


def _serve_console(as_json: bool) -> None:
    from guard402.entry_points.commands import LiveGuard, require_extra
    from guard402_cli.console import serve_console, until_stopped
    from guard402_cli.demo_console import filled_market

    require_extra("serve", "starlette", "uvicorn")
    tell("Paying sandbox sellers with a throw-away key. No money moves.")
    with until_stopped(), filled_market() as market:
        serve_console(LiveGuard(market.guard), 0, as_json, market.repeat_answered)


def _show_steps(as_json: bool) -> None:
    from guard402_cli.demo import BUDGET, run_demo

    demo = run_demo()
    if as_json:
        show_json(demo.to_json())
        return
    show(f"A sandbox seller, a throw-away key and a budget of ${BUDGET}. No money moves.\n")
    for number, step in enumerate(demo.steps, 1):
        outcome = step.outcome.replace("stopped", "refused")  # The JSON keeps its released word.
        show(f"{number}. {step.event}\n   {outcome.upper():<8} {step.detail}")
    show(f"\nThe sellers charged ${demo.charged}, and the ledgers show ${demo.spent}.")
    show("To set up a wallet of your own: guard402 init")
