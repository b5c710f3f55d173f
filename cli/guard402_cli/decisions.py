"""Decisions in words, for the prompt, the list of holds and a dry run."""

from decimal import Decimal

from guard402.protocol.networks import network_name
from guard402.protocol.text import printable
from guard402.purchase.decision import Decision


def dollars(amount: Decimal | None) -> str:
    return "-" if amount is None else f"${amount:,f}"


def terms(decision: Decision) -> str:
    if decision.network is None:
        return printable(decision.endpoint)
    return printable(
        f"{dollars(decision.usd)} in {decision.symbol} on {network_name(decision.network)} "
        f"to {decision.pay_to} for {decision.endpoint}"
    )


def describe(decision: Decision) -> str:
    """The terms, then a line for each finding."""
    findings = (printable(f"  {f.message} ({f.rule})") for f in decision.findings)
    return "\n".join([terms(decision), *findings])
