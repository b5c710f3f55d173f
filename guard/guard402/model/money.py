"""Dollars for people, integer micro-dollars for budgets."""

import re
from decimal import Decimal

from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.text import quoted

MICROS = 1_000_000
TOLERANCE_PERCENT = 1
Dollars = str | int | float | Decimal

_DOLLARS = re.compile(r"\$?\s*([0-9]{1,20}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})")


def parse_dollars(value: object) -> int:
    """Micro-dollars from what a person writes: "0.10", "$5", 0.1."""
    text = f"{Decimal(str(value)):f}" if isinstance(value, float | Decimal) else str(value)
    match = _DOLLARS.fullmatch(text.strip())
    if match is None:
        raise InputError("bad_amount", f'{quoted(value)} is not a dollar amount such as "0.10".')
    whole, _, fraction = match[1].partition(".")
    if fraction[6:].strip("0"):
        raise InputError("bad_amount", f"{quoted(value)} is finer than a millionth of a dollar.")
    micros = int(whole + fraction[:6].ljust(6, "0"))
    if micros > limits.MAX_DOLLARS * MICROS:
        raise InputError("bad_amount", f"{quoted(value)} is over ${limits.MAX_DOLLARS:,}.")
    return micros


def held_micros(amount: int, decimals: int) -> int:
    """For a balance or an allowance, which must not look larger than it is."""
    unit: int = 10**decimals
    return amount * MICROS // unit


def to_micros(amount: int, decimals: int) -> int:
    """An atomic amount in micro-dollars, rounded up so that dust cannot slip under a budget."""
    unit: int = 10**decimals
    return -(-amount * MICROS // unit)


def to_decimal(micros: int) -> Decimal:
    """Dollars with two to six places. Built from text, so no decimal context can round it."""
    whole, fraction = divmod(abs(micros), MICROS)
    places = f"{fraction:06d}".rstrip("0").ljust(2, "0")
    return Decimal(f"{'-' if micros < 0 else ''}{whole}.{places}")


def dollars(amount: Decimal | None) -> str:
    return "-" if amount is None else f"${amount:,f}"


def format_dollars(micros: int) -> str:
    return dollars(to_decimal(micros))


def format_price(usd: Decimal, is_ceiling: bool) -> str:
    """A ceiling must not read as what is charged, so it is "up to $0.50"."""
    return f"{'up to ' if is_ceiling else ''}{dollars(usd)}"


def cap_micros(cap: Decimal) -> int:
    """Converts a cap to micro-dollars.

    Nothing is rounded, because `Settings` accepts no cap that is finer than a micro-dollar.
    """
    numerator, denominator = cap.as_integer_ratio()
    return numerator * MICROS // denominator


def is_dearer(asked: int, known: int) -> bool:
    """Whether `asked` is above `known` by more than the tolerance. Both are in the same unit."""
    return asked * 100 > known * (100 + TOLERANCE_PERCENT)


def is_cheaper(asked: int, known: int) -> bool:
    return asked * 100 < known * (100 - TOLERANCE_PERCENT)
