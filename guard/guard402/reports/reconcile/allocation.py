"""Shares a step's value among tasks, by the keys K1 to K5, so that the parts add up exactly."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from math import lcm
from typing import NamedTuple

from guard402.reports.reconcile.amounts import from_atomic, plain
from guard402.reports.reconcile.pricing import Line
from guard402.reports.reconcile.record import Allocation

SHARE_PLACES = 6  # or as many as the amount has, if that is more
_TICK = timedelta(microseconds=1)

Bases = dict[tuple[str, str, str], Fraction]  # by key, what it measures, and task


class Share(NamedTuple):
    task: str
    amount: Decimal
    remainder: Decimal  # the part of `amount` that came from rounding


def allocate(lines: Sequence[Line]) -> dict[str, list[Share]]:
    """By step id. A step has no shares if it has no value, or its key gives no task any weight."""
    shared = [(line, line.step.allocation) for line in lines if line.step.allocation]
    bases = _bases(lines) if shared else {}
    shares: dict[str, list[Share]] = {}
    for line, allocation in shared:
        if line.value and any(weights := _weights(allocation, line.value.currency, bases)):
            shares[line.step.id] = _split(line.value.amount, allocation.targets, weights)
    return shares


def _bases(lines: Sequence[Line]) -> Bases:
    """Only a task's own steps count, so that no allocation depends on another."""
    bases: Bases = defaultdict(Fraction)
    for line in lines:
        step = line.step
        if (task := step.task_key) is None:
            continue
        for unit, count in (step.usage or {}).items():
            bases["K2", unit, task] += Fraction(count)
        if line.is_priced and line.value:
            bases["K3", line.value.currency, task] += Fraction(line.value.amount)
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
    """Rounds down. The units left go to those that lost most, and in a tie to the first."""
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
