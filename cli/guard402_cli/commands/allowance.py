from typing import TYPE_CHECKING, Annotated

import typer

from guard402 import GuardError, InputError
from guard402_cli.output import (
    AsJson,
    ConfigFile,
    ExitCode,
    ask,
    can_ask,
    finish,
    show,
    show_error,
    show_json,
    tell,
)

if TYPE_CHECKING:
    from guard402.facade.allowance import Allowance, Change

_REFUSALS = ("declined", "fee_too_high", "no_gas_money", "approval_failed")


def command(
    network: Annotated[str, typer.Option(metavar="NAME", help="An EVM network, such as base.")],
    dollars: Annotated[
        str | None,
        typer.Argument(metavar="DOLLARS", help="The new allowance, or 0 to clear it."),
    ] = None,
    asset: Annotated[
        str | None,
        typer.Option(metavar="TOKEN", help="A symbol or an address, if the network has several."),
    ] = None,
    max_fee: Annotated[
        str | None,
        typer.Option(metavar="COINS", help="The most to pay for gas, in the network's own coin."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Send it without asking.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show, set or clear the allowance that Permit2 payments draw on."""
    from guard402.facade.allowance import token_allowance

    transactions = []
    try:
        with token_allowance(config, network, asset) as token:
            if dollars is None:
                allowance = token.read()
            else:
                change = token.plan(dollars, max_fee)
                _confirm(change, yes)
                transactions = token.apply(change, lambda sent: tell(f"Sending {sent}"))
                allowance = change.after
    except GuardError as error:
        if error.code not in _REFUSALS:
            raise
        show_error(error.to_json(), as_json)
        finish(ExitCode.NO)
    if as_json:
        show_json({"allowance": allowance.to_json(), "transactions": transactions})
        return
    show(f"Permit2 may take {_amount(allowance)} of {_token(allowance)} from {allowance.owner}.")
    if allowance.over_limit:
        show("That is more than guard402 would set. To lower it, repeat this with an amount.")


def _confirm(change: "Change", yes: bool) -> None:
    after, steps = change.after, len(change.approvals.amounts)
    if not steps:
        tell("The allowance is at that amount already, so there is nothing to send.")
        return
    tell(f"Allowance  {_amount(after)}, in place of {_amount(change.before)}")
    tell(f"Token      {_token(after)}, {after.asset}")
    tell(f"Owner      {after.owner}")
    tell(f"Spender    Permit2, {after.spender}")
    tell(f"Gas        at most {change.most_gas} of the network's own coin, plus any L1 data fee")
    if steps > 1:
        tell("This token must be set to zero first, so it takes two transactions.")
    if yes:
        return
    if not can_ask():
        message = "There is no terminal to ask on, so nothing was sent."
        raise InputError("not_confirmed", message, "To send it without being asked, pass --yes.")
    if not ask("Send it?"):
        raise GuardError("declined", "Nothing was sent.")


def _amount(allowance: "Allowance") -> str:
    from guard402.entry_points.formatting import dollars

    # Wallet apps write "unlimited" as the largest number of 160 or of 256 bits.
    return "an unlimited amount" if allowance.amount >= 2**159 else dollars(allowance.usd)


def _token(allowance: "Allowance") -> str:
    from guard402_cli.wording import network_label

    return f"{allowance.symbol} on {network_label(allowance.network, allowance.testnet)}"
