"""Works out what each step is worth, and splits shared steps among tasks. It needs no chain."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from math import lcm
from typing import Literal, NamedTuple

from guard402.model.assets import AssetTable
from guard402.reports.reconcile.amounts import EXACT, Totals, add_up, from_atomic, plain
from guard402.reports.reconcile.record import Allocation, Step

Pricing = Literal["PRICED", "PRICED-ASSERTED", "UNPRICED", "UNMETERED"]


class Money(NamedTuple):
    currency: str
    amount: Decimal


class StepCost(NamedTuple):
    """A step of the record, with the amounts that were worked out for it."""

    step: Step
    pricing: Pricing
    value: Money | None
    settled: Money | None  # what its settlement says, if the token is one that we know
    metered: Decimal | None  # usage times unit prices

    @property
    def is_priced(self) -> bool:
        return self.pricing in ("PRICED", "PRICED-ASSERTED")


def currency_of(symbol: str, testnet: bool) -> str:
    """Names a token's currency. A testnet's is distinct, so it is never added to real money."""
    return symbol.upper() + ("-TEST" if testnet else "")


def price_step(step: Step, assets: AssetTable) -> StepCost:
    settled, metered = _settled(step, assets), _metered(step)
    value = settled
    if step.currency and step.amount is not None:
        value = Money(step.currency, step.amount)
    elif step.currency and metered is not None and not settled:
        value = Money(step.currency, metered)
    return StepCost(step, _pricing(step), value, settled, metered)


def total(costs: Iterable[StepCost]) -> Totals:
    return add_up(cost.value for cost in costs if cost.value)


def _pricing(step: Step) -> Pricing:
    if step.price:
        return "PRICED-ASSERTED" if step.price.source == "PS-3" else "PRICED"
    return "UNPRICED" if step.usage else "UNMETERED"


def _settled(step: Step, assets: AssetTable) -> Money | None:
    settlement = step.settlement
    if settlement and (asset := assets.find(settlement.network, settlement.asset)):
        amount = from_atomic(settlement.amount, asset.decimals)
        return Money(currency_of(asset.symbol, asset.testnet), amount)
    return None


def _metered(step: Step) -> Decimal | None:
    if not (step.usage and step.price and (prices := step.price.unit_prices)):
        return None
    costs = (EXACT.multiply(count, prices[unit]) for unit, count in step.usage.items())
    return reduce(EXACT.add, costs)


SHARE_PLACES = 6  # or as many as the amount has, if that is more
_TICK = timedelta(microseconds=1)

Bases = dict[tuple[str, str, str], Fraction]  # by key, what it measures, and task


class Share(NamedTuple):
    task: str
    amount: Decimal
    remainder: Decimal  # the part of `amount` that came from rounding


def allocate(costs: Sequence[StepCost]) -> dict[str, list[Share]]:
    """Splits each shared step by its key, K1 to K5, into shares that add up exactly.

    The result is by step id. It omits a step that has no value, or whose tasks all weigh nothing.
    """
    shared = [(cost, cost.step.allocation) for cost in costs if cost.step.allocation]
    bases = _bases(costs) if shared else {}
    shares: dict[str, list[Share]] = {}
    for cost, allocation in shared:
        if cost.value and any(weights := _weights(allocation, cost.value.currency, bases)):
            shares[cost.step.id] = _split(cost.value.amount, allocation.targets, weights)
    return shares


def _bases(costs: Sequence[StepCost]) -> Bases:
    """Measures each task by its own steps only, so that no allocation depends on another."""
    bases: Bases = defaultdict(Fraction)
    for cost in costs:
        step = cost.step
        if (task := step.task_key) is None:
            continue
        for unit, count in (step.usage or {}).items():
            bases["K2", unit, task] += Fraction(count)
        if cost.is_priced and cost.value:
            bases["K3", cost.value.currency, task] += Fraction(cost.value.amount)
        if step.started_at and step.ended_at:
            bases["K4", "", task] += (step.ended_at - step.started_at) // _TICK
    return bases


def _weights(allocation: Allocation, currency: str, bases: Bases) -> list[Fraction]:
    if allocation.key == "K1":
        return [Fraction(1)] * len(allocation.targets)
    if allocation.weights:
        return list(map(Fraction, allocation.weights))
    measure = currency if allocation.key == "K3" else allocation.unit or ""
    return [bases.get((allocation.key, measure, task), Fraction()) for task in allocation.targets]


def _split(amount: Decimal, tasks: list[str], weights: list[Fraction]) -> list[Share]:
    """Splits an amount by weight, rounding each share down.

    The units left over go to the shares that lost most by rounding, and in a tie to the first.
    """
    places = max(SHARE_PLACES, len(plain(amount).partition(".")[2]))
    units = int(Fraction(amount) * 10**places)
    scale = lcm(*(weight.denominator for weight in weights))
    whole = [int(weight * scale) for weight in weights]
    combined = sum(whole)
    floors, losses = zip(*(divmod(units * weight, combined) for weight in whole), strict=True)
    by_loss = sorted(range(len(tasks)), key=lambda index: -losses[index])
    raised = set(by_loss[: units - sum(floors)])
    extras = [int(index in raised) for index in range(len(tasks))]
    return [
        Share(task, from_atomic(floor + extra, places), from_atomic(extra, places))
        for task, floor, extra in zip(tasks, floors, extras, strict=True)
    ]
