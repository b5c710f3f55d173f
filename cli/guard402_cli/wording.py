"""How every command words a count, a network, a fee and a decision."""

from typing import TYPE_CHECKING

from guard402.entry_points.formatting import (
    ago,
    booked_to,
    cost_of,
    dollars,
    is_open_ceiling,
    iso,
    network_name,
    price_of,
    printable,
)

if TYPE_CHECKING:
    from guard402 import Decision, Payment

CEILING_NOTE = "A ceiling counts in full until two RPCs show the charge"


def counted(number: int, noun: str) -> str:
    """Such as "1 payment" or "1,200 payments"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def narrowed_to(host: str | None, agent: str | None) -> str:
    """Such as " at api.example.com for agent scout". Empty if a report is about everything."""
    return (f" at {host}" if host else "") + (f" for agent {agent}" if agent else "")


def network_label(network: str, testnet: bool) -> str:
    return network_name(network) + (" (testnet)" if testnet else "")


def standing(payment: "Payment") -> str:
    """A payment's state in the words of the budgets: settled, at risk or lapsed."""
    return "at risk" if payment.state == "exposed" or is_open_ceiling(payment) else payment.state


def describe_fee(fee: "Payment | None") -> str:
    if fee is None:
        return "none"
    doubt = "" if fee.state == "settled" else ", with no receipt to show that it was charged"
    return f"{cost_of(fee)}{' on a testnet' if fee.testnet else ''} ({fee.id}){doubt}"


def terms(decision: "Decision") -> str:
    if decision.network is None:
        return printable(decision.endpoint)
    return printable(
        f"{price_of(decision)} in {decision.symbol} on {network_name(decision.network)} "
        f"to {decision.pay_to} for {decision.endpoint}"
        + (f", as agent {decision.agent}" if decision.agent else "")
    )


def describe(decision: "Decision") -> str:
    """Returns a decision's terms, and then a line for each finding."""
    findings = (printable(f"  {f.message} ({f.rule})") for f in decision.findings)
    return "\n".join([terms(decision), *findings])


def describe_hold(hold: "Decision") -> str:
    """Returns all that a person needs in order to answer a hold."""
    assert hold.held_at and hold.network
    price, payee = price_of(hold), hold.pay_to or ""
    if hold.old_usd not in (None, hold.usd):
        price += f", was {dollars(hold.old_usd)}"
    if hold.old_pay_to and payee.lower() not in map(str.lower, hold.old_pay_to):
        payee += f", was {' or '.join(hold.old_pay_to)}"
    times = "once" if hold.times_met == 1 else f"{hold.times_met:,} times"
    facts = [
        *(("Why", f"{finding.message} ({finding.rule})") for finding in hold.findings),
        ("Who", booked_to(hold) or "no agent or run"),
        ("Price", f"{price} ({hold.symbol} on {network_name(hold.network)})"),
        ("Payee", payee),
        ("Held", f"{ago(hold.held_at)} ({iso(hold.held_at)}), met {times}"),
    ]
    lines = [f"{hold.id}  {hold.request}", *(f"  {name:<6} {fact}" for name, fact in facts)]
    return "\n".join(map(printable, lines))
