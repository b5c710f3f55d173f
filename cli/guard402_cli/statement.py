"""Payments as a table, as evidence for a refund, as JSON and as CSV."""

import json
from collections.abc import Iterable
from dataclasses import fields

from guard402 import Payment
from guard402.entry_points.commands import Totals, real_spend
from guard402.entry_points.formatting import METERED, Json, cost_of, dollars, iso, printable
from guard402_cli import spreadsheet
from guard402_cli.output import show, show_table
from guard402_cli.wording import CEILING_NOTE, network_label, standing

# A query often holds a key, and a spreadsheet gets passed around.
_CSV_COLUMNS = [field.name for field in fields(Payment) if field.name != "url"]


def show_json(payments: Iterable[Payment], period: Json) -> None:
    """Prints one document as `json.dumps` would indent it, without holding all of it."""
    totals, separator = Totals(), "\n    "
    print('{\n  "payments": [', end="")
    for payment in totals.counting(payments):
        print(separator + json.dumps(payment.to_json(), indent=2).replace("\n", "\n    "), end="")
        separator = ",\n    "
    sums = {"totals": _sums(totals, testnet=False), "testnet_totals": _sums(totals, testnet=True)}
    end_of_list = "\n  ]" if separator.startswith(",") else "]"
    print(f"{end_of_list},{json.dumps(sums | period, indent=2).removeprefix('{')}", flush=True)


def _sums(totals: Totals, testnet: bool) -> dict[str, str]:
    settled, at_risk = totals.settled_and_at_risk(testnet)
    sums = {"settled": str(settled), "at_risk": str(at_risk)}
    ceilings = totals.open_ceilings(testnet)
    return sums | {"open_ceilings": str(ceilings)} if ceilings else sums


def show_csv(payments: Iterable[Payment]) -> None:
    rows = (payment.to_json() | {"spent_usd": real_spend(payment)} for payment in payments)
    spreadsheet.show_csv([*_CSV_COLUMNS, "spent_usd"], rows)


def show_list(payments: Iterable[Payment]) -> None:
    totals = Totals()
    show_table(
        ["id", "time", "usd", "state", "delivered", "network", "booked to", "endpoint"],
        (
            [
                payment.id,
                iso(payment.created_at),
                cost_of(payment),
                standing(payment),
                "yes" if payment.delivered else "no",
                network_label(payment.network, payment.testnet),
                "/".join(filter(None, (payment.agent, payment.run, payment.task))) or None,
                payment.endpoint + (" (fee)" if payment.kind == "fee" else ""),
            ]
            for payment in totals.counting(payments)
        ),
    )
    show()
    _show_totals(totals)


def show_evidence(payments: Iterable[Payment]) -> None:
    totals = Totals()
    for payment in totals.counting(payments):
        show(printable(f"{payment.id}  {cost_of(payment)}  {payment.endpoint}"))
        for label, value in _evidence(payment).items():
            if value:
                show(printable(f"  {label:<12} {value}"))
        show()
    _show_totals(totals)
    show("To see what the chain shows: guard402 status ID")


def _evidence(payment: Payment) -> dict[str, str | None]:
    source = "the chain shows it" if payment.confirmed else "the seller's receipt says so"
    answer = f"HTTP {payment.http_status}" if payment.http_status else "none"
    if payment.http_status and payment.http_status < 400:
        answer += ", with a body that did not all arrive"
    units = f"{payment.amount} units of {payment.symbol} ({payment.asset})"
    return {
        "Agent": payment.agent,
        "Sent": iso(payment.created_at),
        "State": f"settled: {source}"
        if payment.state == "settled"
        else f"at risk: the signature is good until {iso(payment.expires_at)}",
        "Answer": f"{answer}: {payment.seller_reason}" if payment.seller_reason else answer,
        "Network": network_label(payment.network, payment.testnet),
        "Amount": f"up to {units}" if payment.at_ceiling else units,
        "Charge": _charge(payment) if payment.scheme == METERED else None,
        "From": payment.payer,
        "To": payment.pay_to,
        "Nonce": payment.nonce,
        "Memo": payment.memo,
        "Transaction": payment.transaction,
    }


def _charge(metered: Payment) -> str:
    if metered.at_ceiling:
        return "not known: two RPCs have not shown it, and it may be nothing"
    return f"{dollars(metered.usd)}, as two RPCs show"


def _show_totals(totals: Totals) -> None:
    for testnet, label in ((False, "Total"), (True, "Testnets")):
        if totals.has(testnet):
            settled, at_risk = map(dollars, totals.settled_and_at_risk(testnet))
            ceilings = totals.open_ceilings(testnet)
            part = f", of which {dollars(ceilings)} is open ceilings" if ceilings else ""
            show(f"{label}: {settled} settled, {at_risk} at risk{part}.")
    if any(map(totals.open_ceilings, (False, True))):
        show(f"{CEILING_NOTE}: guard402 status")
