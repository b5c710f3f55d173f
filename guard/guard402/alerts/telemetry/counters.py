"""Counts decisions, and the money that this process moves in the ledger.

Money is counted from the changes that were committed to payments. Each is committed once, by one
process, so a fleet's counters add up however often a payment is resent.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from guard402.alerts.telemetry.providers import never_raising, provider
from guard402.model.money import MICROS
from guard402.model.option import public_scheme
from guard402.purchase.payment import Purchase

Attributes = dict[str, str | bool | int | float]

_COUNTERS = {
    "guard402.decisions": ("{decision}", "Calls that were paid, resent, held or refused."),
    "guard402.spend": ("{USD}", "Payments that were sent, at the most that they can cost."),
    "guard402.spend.released": ("{USD}", "Spend that the chain showed was not charged."),
    "guard402.undelivered": ("{USD}", "Spend that brought no content."),
    "guard402.undelivered.cleared": ("{USD}", "Undelivered spend, later delivered or released."),
}


def _spent(purchase: Purchase) -> int:
    """Nothing until its first attempt ends, since it may yet turn out never to have been sent."""
    is_out = purchase.state == "settled" or (purchase.state == "exposed" and purchase.ended_at)
    return purchase.micros if is_out else 0


def _undelivered(purchase: Purchase) -> int:
    is_owed = purchase.ended_at and not (purchase.delivered or purchase.pending)
    return _spent(purchase) if is_owed else 0


# A counter only rises, so each amount has a second one for its falls.
_AMOUNTS = (
    (_spent, "guard402.spend", "guard402.spend.released"),
    (_undelivered, "guard402.undelivered", "guard402.undelivered.cleared"),
)


@never_raising
def count_money(changes: Iterable[tuple[Purchase, Purchase]]) -> None:
    """Takes each changed payment as it was, and as it is."""
    if (meters := provider("meter")) is None:
        return
    for before, after in changes:
        for amount, rises, falls in _AMOUNTS:
            if micros := amount(after) - amount(before):
                counter = _counters(meters)[rises if micros > 0 else falls]
                counter.add(abs(micros) / MICROS, money_attributes(after))


@never_raising
def count_decision(attributes: Attributes) -> None:
    if (meters := provider("meter")) is not None:
        _counters(meters)["guard402.decisions"].add(1, attributes)


def money_attributes(purchase: Purchase) -> Attributes:
    """Each has few values, and a seller can add none."""
    return {
        "guard402.testnet": bool(purchase.testnet),
        "guard402.network": purchase.network,
        "guard402.scheme": public_scheme(purchase.scheme),
        "guard402.kind": purchase.kind,
    }


@lru_cache(maxsize=1)
def _counters(meters: Any) -> dict[str, Any]:
    meter = meters.get_meter("guard402")
    return {
        name: meter.create_counter(name, unit, description)
        for name, (unit, description) in _COUNTERS.items()
    }
