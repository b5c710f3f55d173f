"""How every command words an amount, a network, a fee and a decision."""

from decimal import Decimal
from typing import TYPE_CHECKING

from guard402.entry_points.formatting import network_name, printable

if TYPE_CHECKING:
    from guard402 import Decision, Payment


def dollars(amount: Decimal | None) -> str:
    return "-" if amount is None else f"${amount:,f}"


def network_label(network: str, testnet: bool) -> str:
    return network_name(network) + (" (testnet)" if testnet else "")


def describe_fee(fee: "Payment | None") -> str:
    if fee is None:
        return "none"
    doubt = "" if fee.state == "settled" else ", with no receipt to show that it was charged"
    return f"{dollars(fee.usd)}{' on a testnet' if fee.testnet else ''} ({fee.id}){doubt}"


def terms(decision: "Decision") -> str:
    if decision.network is None:
        return printable(decision.endpoint)
    return printable(
        f"{dollars(decision.usd)} in {decision.symbol} on {network_name(decision.network)} "
        f"to {decision.pay_to} for {decision.endpoint}"
    )


def describe(decision: "Decision") -> str:
    """Returns a decision's terms, and then a line for each finding."""
    findings = (printable(f"  {f.message} ({f.rule})") for f in decision.findings)
    return "\n".join([terms(decision), *findings])
