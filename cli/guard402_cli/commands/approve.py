from typing import Annotated

import typer

import guard402
from guard402_cli.operators import require_operator
from guard402_cli.output import AsJson, ConfigFile, ExitCode, finish, show, show_json

_NEXT = "A call that is waiting goes on by itself. Otherwise, repeat the request."


def command(
    hold_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="From the refusal, or from the list.")
    ] = None,
    host: Annotated[
        str | None,
        typer.Option("--host", metavar="HOST", help="Accept all of this seller's price rises."),
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Accept a held payment's terms. With no id, list what is held."""
    if hold_id is not None and host is not None:
        raise typer.BadParameter("give an ID or --host, not both.")
    if hold_id is not None or host is not None:
        require_operator()
    with guard402.Guard.from_config(config, signers=()) as guard:
        if hold_id is not None:
            _approve_one(guard, hold_id, as_json)
        elif host is not None:
            _approve_repricing(guard, host, as_json)
        elif as_json:
            show_json({"holds": [hold.to_json() for hold in guard.holds()]})
        else:
            _show_holds(guard.holds())


def _approve_one(guard: "guard402.Guard", hold_id: str, as_json: bool) -> None:
    from guard402_cli.wording import terms

    decision = guard.approve(hold_id)
    if as_json:
        show_json({"approved": decision.to_json()})
    else:
        show(f"Approved {terms(decision)}.\n{_NEXT}")


def _approve_repricing(guard: "guard402.Guard", host: str, as_json: bool) -> None:
    from guard402.entry_points.commands import approve_repricing, books_of
    from guard402_cli.wording import terms

    repricing = approve_repricing(books_of(guard).store, host)
    if as_json:
        show_json(repricing.to_json())
    else:
        for line in dict.fromkeys(f"Approved {terms(rise)}." for rise in repricing.price_rises):
            show(line)
        if repricing.price_rises:
            show(_NEXT)
        if repricing.holds:
            show("These are more than a price rise, so each needs its own answer:\n")
            _show_holds(repricing.holds)
    finish(ExitCode.GOOD if repricing.price_rises else ExitCode.NO)


def _show_holds(holds: "list[guard402.Decision]") -> None:
    from guard402_cli.wording import describe_hold

    for hold in holds:
        show(f"{describe_hold(hold)}\n")
    answers = "To accept one: guard402 approve ID\nTo refuse one: guard402 deny ID"
    show(answers if holds else "Nothing is held.")
