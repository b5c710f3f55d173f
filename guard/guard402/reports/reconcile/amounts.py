"""Exact decimal arithmetic, and how its results are written."""

from collections.abc import Iterable, Mapping
from decimal import Context, Decimal, Inexact, InvalidOperation

# This has far more digits than a record can need, and it raises instead of rounding.
EXACT = Context(prec=400, traps=[Inexact, InvalidOperation])
ZERO = Decimal(0)

Totals = dict[str, Decimal]  # by currency, or by unit of usage


def add_up(entries: Iterable[tuple[str, Decimal]]) -> Totals:
    totals: Totals = {}
    for name, amount in entries:
        totals[name] = EXACT.add(totals.get(name, ZERO), amount)
    return totals


def from_atomic(amount: int, decimals: int) -> Decimal:
    return Decimal(f"{amount}e-{decimals}")


def plain(number: Decimal, places: int = 0) -> str:
    """Writes a number with no exponent, and no trailing zeros beyond `places`."""
    whole, _, fraction = f"{number:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(places, '0')}".rstrip(".")


def money(amount: Decimal) -> str:
    return plain(amount, 2)


def by_currency(totals: Mapping[str, Decimal]) -> dict[str, str]:
    return {currency: money(totals[currency]) for currency in sorted(totals)}
