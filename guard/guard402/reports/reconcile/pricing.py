"""What each step is worth, and how well that figure is founded. None of this needs the chain."""

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import Literal, NamedTuple

from guard402.model.assets import AssetTable
from guard402.reports.reconcile.amounts import EXACT, Totals, add_up, from_atomic
from guard402.reports.reconcile.record import Step

Pricing = Literal["PRICED", "PRICED-ASSERTED", "UNPRICED", "UNMETERED"]


class Value(NamedTuple):
    currency: str
    amount: Decimal


class Line(NamedTuple):
    """A step with its figures."""

    step: Step
    pricing: Pricing
    value: Value | None
    settled: Value | None  # what its settlement says, if the token is one that we know
    metered: Decimal | None  # usage times unit prices

    @property
    def is_priced(self) -> bool:
        return self.pricing in ("PRICED", "PRICED-ASSERTED")


def currency_of(symbol: str, testnet: bool) -> str:
    """Play money must never add up with real money."""
    return symbol.upper() + ("-TEST" if testnet else "")


def price_step(step: Step, assets: AssetTable) -> Line:
    settled, metered = _settled(step, assets), _metered(step)
    value = settled
    if step.currency and step.amount is not None:
        value = Value(step.currency, step.amount)
    elif step.currency and metered is not None and not settled:
        value = Value(step.currency, metered)
    return Line(step, _pricing(step), value, settled, metered)


def total(lines: Iterable[Line]) -> Totals:
    return add_up(line.value for line in lines if line.value)


def _pricing(step: Step) -> Pricing:
    if step.price:
        return "PRICED-ASSERTED" if step.price.source == "PS-3" else "PRICED"
    return "UNPRICED" if step.usage else "UNMETERED"


def _settled(step: Step, assets: AssetTable) -> Value | None:
    settlement = step.settlement
    if settlement and (asset := assets.find(settlement.network, settlement.asset)):
        amount = from_atomic(settlement.amount, asset.decimals)
        return Value(currency_of(asset.symbol, asset.testnet), amount)
    return None


def _metered(step: Step) -> Decimal | None:
    if not (step.usage and step.price and (prices := step.price.unit_prices)):
        return None
    costs = (EXACT.multiply(count, prices[unit]) for unit, count in step.usage.items())
    return reduce(EXACT.add, costs)
