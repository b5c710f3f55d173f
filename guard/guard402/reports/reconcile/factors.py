"""Computes the report's nine factors, F1 to F9, as JSON. They are never combined into a score."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from guard402.model.json_form import Json
from guard402.reports.reconcile.amounts import EXACT, ZERO, add_up, by_currency, money, plain
from guard402.reports.reconcile.anchoring import AnchorStatus, SettlementGrade
from guard402.reports.reconcile.pricing import StepCost, allocate, total
from guard402.reports.reconcile.record import RunRecord, Step, Window

ClosingResult = Literal["HOLDS EXACTLY", "DOES NOT HOLD", "CANNOT CLOSE"]

_TERMS = {"UNPRICED": "unpriced", "UNMETERED": "unmetered"}


class RetryChains(NamedTuple):
    originals: dict[str, str]  # by the id of each retry; the original may be missing from the run
    cycles: list[list[str]]  # A cycle has no original, so its first step counts as one.


def trace_retries(steps: Sequence[Step]) -> RetryChains:
    """Follows `retry_of` from each retry back to the step that it first repeated."""
    parents = {step.id: step.retry_of for step in steps if step.retry_of}
    chains = RetryChains({}, [])
    for start in parents:
        path: dict[str, int] = {}
        at = start
        while at in parents and at not in chains.originals and at not in path:
            path[at] = len(path)
            at = parents[at]
        if at in path:
            chains.cycles.append(list(path)[path[at] :])
        chains.originals.update(dict.fromkeys(path, chains.originals.get(at, at)))
    return chains


class Factors:
    def __init__(
        self, record: RunRecord, costs: Sequence[StepCost], grades: dict[str, SettlementGrade]
    ) -> None:
        self._record, self._costs, self._grades = record, costs, grades
        self.shares = allocate(costs)
        self._retries = trace_retries(record.steps)
        self._anchored = self._graded("ANCHORED")

    def to_json(self) -> Json:
        closing = self._closing()
        return {
            "F1": self._coverage(),
            "F2": self._anchored_value(closing["result"]),
            "F3": self._unpriced(),
            "F4": self._unmetered(),
            "F5": self._binding(),
            "F6": closing,
            "F7": self._allocations(),
            "F8": self._observations(),
            "F9": self._repetition(),
        }

    def _coverage(self) -> Json:
        counts = Counter(grade.status for grade in self._grades.values())
        return {
            "anchored_steps": len(self._anchored),
            "submitted_steps": len(self._costs),
            "settlements": {status: counts[status] for status in get_args(AnchorStatus)},
        }

    def _anchored_value(self, result: ClosingResult) -> Json:
        priced = total(cost for cost in self._costs if cost.is_priced)
        anchored_priced = total(cost for cost in self._anchored if cost.is_priced)
        anchored, declared = total(self._anchored), self._record.declared_total or {}
        of_declared = {
            currency: {"anchored": money(anchored.get(currency, ZERO)), "declared": money(amount)}
            for currency, amount in sorted(declared.items())
        }
        of_priced = {
            currency: {"anchored": money(anchored_priced.get(currency, ZERO)), "priced": amount}
            for currency, amount in by_currency(priced).items()
        }
        holds = result == "HOLDS EXACTLY"
        return {"of_priced": of_priced, "of_declared": of_declared if holds else None}

    def _unpriced(self) -> Json:
        costs = [cost for cost in self._costs if cost.pricing == "UNPRICED"]
        usage = add_up(entry for cost in costs for entry in (cost.step.usage or {}).items())
        by_unit = {unit: plain(usage[unit]) for unit in sorted(usage)}
        return _asserted_tally(costs) | {"usage": by_unit}

    def _unmetered(self) -> Json:
        costs = [cost for cost in self._costs if cost.pricing == "UNMETERED"]
        grades = filter(None, (self._grades.get(cost.step.id) for cost in costs))
        resolved = sum(grade.is_resolved for grade in grades)
        return _asserted_tally(costs) | {"with_resolved_settlement": resolved}

    def _binding(self) -> Json:
        enforced = sum(self._grades[cost.step.id].s3_verified for cost in self._anchored)
        return {
            "asserted": sum(step.task_key is not None for step in self._record.steps),
            "anchored": len(self._anchored),
            "submitted_steps": len(self._costs),
            "s3_unverified": len(self._anchored) - enforced,
        }

    def _closing(self) -> Json:
        """Computes F6: whether the steps add up to the declared total.

        Each step counts in exactly one term. A step with no task is unallocated, even if priced.
        """
        terms: dict[str, list[StepCost]] = {
            t: [] for t in ("priced", *_TERMS.values(), "unallocated")
        }
        for cost in self._costs:
            term = _TERMS.get(cost.pricing, "priced") if self._has_task(cost) else "unallocated"
            terms[term].append(cost)
        sums = {term: total(costs) for term, costs in terms.items()}
        summed = add_up(entry for totals in sums.values() for entry in totals.items())
        valueless = [cost.step for cost in self._costs if cost.value is None]
        open_ended = {step.currency for step in valueless}  # None could be any currency.
        declared, currencies = self._record.declared_total, {}
        for currency in sorted({*summed, *(declared or ())}):
            stated = None if declared is None else declared.get(currency, ZERO)
            entry: Json = {term: money(totals.get(currency, ZERO)) for term, totals in sums.items()}
            entry["declared"] = None if stated is None else money(stated)
            if stated is None or open_ended & {None, currency}:
                entry |= {"delta": None, "result": "CANNOT CLOSE"}
            else:
                delta = EXACT.subtract(summed.get(currency, ZERO), stated)
                entry["delta"] = "+" * (delta > 0) + money(delta)
                entry["result"] = "DOES NOT HOLD" if delta else "HOLDS EXACTLY"
            currencies[currency] = entry
        result: ClosingResult = "CANNOT CLOSE" if valueless or declared is None else "HOLDS EXACTLY"
        if any(entry["result"] == "DOES NOT HOLD" for entry in currencies.values()):
            result = "DOES NOT HOLD"
        return {
            "result": result,
            "declared_by": None if declared is None else self._record.declared_by,
            "currencies": currencies,
            "steps_without_value": [step.id for step in valueless],
        }

    def _allocations(self) -> Json:
        allocations = [
            {
                "step": cost.step.id,
                **cost.step.allocation.to_json(),
                "currency": cost.value and cost.value.currency,
                "shares": {share.task: money(share.amount) for share in shares},
                "remainders": {s.task: money(s.remainder) for s in shares if s.remainder},
            }
            for cost in self._costs
            if cost.step.allocation
            for shares in [self.shares.get(cost.step.id, [])]
        ]
        unallocated = [cost for cost in self._costs if not self._has_task(cost)]
        return {"allocations": allocations, "unallocated": _tally(unallocated)}

    def _observations(self) -> Json:
        steps, window = self._record.steps, self._record.window
        ids = {step.id for step in steps}
        return {
            "outside_window": [step.id for step in steps if window and _is_outside(step, window)],
            "dangling_retries": [
                {"step": step.id, "retry_of": step.retry_of}
                for step in steps
                if step.retry_of and step.retry_of not in ids
            ],
            "retry_cycles": self._retries.cycles,
            "amount_mismatches": [
                {"step": step.id, "amount": money(value.amount), "usage_x_price": money(metered)}
                for step, _, value, _, metered in self._costs
                if value and metered is not None and value.amount != metered
            ],
            "similar_task_keys": _similar_task_keys(steps),
            "anchor_failed": [cost.step.id for cost in self._graded("ANCHOR-FAILED")],
            "double_claims": [cost.step.id for cost in self._graded("DOUBLE-CLAIM")],
        }

    def _repetition(self) -> Json:
        by_id = {cost.step.id: cost for cost in self._costs}
        chains: dict[str, list[StepCost]] = defaultdict(list)
        branches: dict[str, list[StepCost]] = defaultdict(list)
        for cost in self._costs:
            if cost.step.retry_of:
                chains[self._retries.originals[cost.step.id]].append(cost)
            if cost.step.branch:
                branches[cost.step.branch].append(cost)

        def chain(original: str, retries: list[StepCost]) -> Json:
            first = by_id.get(original)
            whole = [first, *retries] if first and not first.step.retry_of else retries
            return {"original": original, **_tally(retries), "chain": by_currency(total(whole))}

        return {
            "retries": _tally([cost for cost in self._costs if cost.step.retry_of]),
            "chains": [chain(original, retries) for original, retries in chains.items()],
            "branch_count": len(branches),
            "branches": [{"branch": name, **_tally(costs)} for name, costs in branches.items()],
        }

    def _graded(self, status: AnchorStatus) -> list[StepCost]:
        ids = {step_id for step_id, grade in self._grades.items() if grade.status == status}
        return [cost for cost in self._costs if cost.step.id in ids]

    def _has_task(self, cost: StepCost) -> bool:
        return cost.step.task_key is not None or cost.step.id in self.shares


def _tally(costs: Sequence[StepCost]) -> Json:
    return {"steps": len(costs), "total": by_currency(total(costs))}


def _asserted_tally(costs: Sequence[StepCost]) -> Json:
    return _tally(costs) | {"label": "OPERATOR-ASSERTED"}


def _similar_task_keys(steps: Sequence[Step]) -> list[list[str]]:
    """Finds task keys that look alike. They are not merged, since a memo uses the exact key."""
    spellings: dict[str, list[str]] = defaultdict(list)
    named = (step.allocation.targets if step.allocation else [step.task_key] for step in steps)
    for task in dict.fromkeys(task for tasks in named for task in tasks if task):
        spellings[unicodedata.normalize("NFKC", task).casefold().strip(" .")].append(task)
    return [tasks for tasks in spellings.values() if len(tasks) > 1]


def _is_outside(step: Step, window: Window) -> bool:
    times = filter(None, (step.started_at, step.ended_at))
    return any(not window.start <= time <= window.end for time in times)
