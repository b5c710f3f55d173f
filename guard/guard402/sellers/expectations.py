"""What the caller expects of a challenge. A single option must meet every expectation."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from guard402.model import codes
from guard402.model.addresses import canonical_address
from guard402.model.assets import Asset, AssetTable
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.money import (
    MICROS,
    cap_micros,
    format_dollars,
    parse_dollars,
    to_decimal,
    to_micros,
)
from guard402.model.networks import network_name
from guard402.model.option import Option, parse_amount
from guard402.model.settings import Network, Settings, parse_address
from guard402.model.text import excerpt, quoted


def _price(value: object) -> Decimal:
    if isinstance(value, str):
        value = re.sub(r"(?i)usdc?$", "", value.strip())
    return to_decimal(parse_dollars(value))


def _atomic(value: object) -> int:
    amount = parse_amount(str(value).strip())
    if amount is None:
        raise ValueError(f"{quoted(value)} is not a number of atomic units. For dollars use price.")
    return amount


class Expected(Settings):
    network: Network | None = None
    asset: str | None = None  # an address or a symbol
    amount: Annotated[int, BeforeValidator(_atomic)] | None = None
    price: Annotated[Decimal, BeforeValidator(_price)] | None = None
    pay_to: Annotated[str, BeforeValidator(parse_address)] | None = None

    if TYPE_CHECKING:  # Each may be given as text.

        def __init__(self, /, **settings: Any) -> None: ...

    def to_json(self) -> dict[str, str]:
        return {name: str(value) for name, value in self if value is not None}


def check_expectations(
    challenge: Challenge, expected: Expected, assets: AssetTable
) -> Finding | None:
    """Judges the option that comes nearest. Returns None if there is nothing to compare."""
    if not (expected.to_json() and challenge.options):
        return None

    def distance(option: Option) -> tuple[bool, bool, int, bool]:
        misses = list(_misses(option, assets.find(option.network, option.asset), expected))
        unpriced = expected.price is not None and not assets.find(option.network, option.asset)
        return bool(misses), expected.network not in (None, option.network), len(misses), unpriced

    nearest = min(challenge.options, key=distance)
    asset = assets.find(nearest.network, nearest.asset)
    if misses := list(_misses(nearest, asset, expected)):
        lead = f"no option is as expected; in option {nearest.index}, the nearest, "
        return codes.EXPECTATION.failed(lead * (len(challenge.options) > 1) + "; ".join(misses))
    if expected.price is not None and asset is None:
        fix = "Expect an amount in atomic units, or list the token in policy.assets."
        return codes.EXPECTATION.unknown("the price of an unknown token cannot be told", fix)
    return codes.EXPECTATION.passed(f"option {nearest.index} is as expected")


def _misses(option: Option, asset: Asset | None, expected: Expected) -> Iterator[str]:
    if expected.network not in (None, option.network):
        wanted = network_name(expected.network or "")
        yield f"the network is {excerpt(network_name(option.network))}, not {excerpt(wanted)}"
    if expected.asset is not None:
        by_symbol = asset is not None and asset.symbol.lower() == expected.asset.lower()
        if not by_symbol and canonical_address(expected.asset) != option.key.asset:
            yield f"the asset is {excerpt(option.asset)}, not {excerpt(expected.asset)}"
    if expected.amount is not None and expected.amount != option.amount:
        yield f"the amount is {option.amount or 'unusable'}, not {expected.amount}"
    if expected.price is not None and asset is not None:
        micros, amount = cap_micros(expected.price), option.amount or 0
        if amount * MICROS != micros * 10**asset.decimals:
            asked = format_dollars(to_micros(amount, asset.decimals))
            yield f"the price is {asked}, not {format_dollars(micros)}"
    if expected.pay_to not in (None, option.payee):
        yield f"the payee is {excerpt(option.pay_to)}, not {expected.pay_to}"
