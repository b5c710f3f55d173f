"""A run record and the chain's evidence, put together as a report."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Literal

from guard402.model.json_form import Json
from guard402.model.times import iso
from guard402.reports.reconcile.amounts import add_up, by_currency, money
from guard402.reports.reconcile.anchoring import SettlementGrade, grade_steps
from guard402.reports.reconcile.confirmation import ChainCheck, check_payments, summary
from guard402.reports.reconcile.evidence import Evidence
from guard402.reports.reconcile.factors import ClosingResult, Factors
from guard402.reports.reconcile.precheck import LIMITS, heading, pricing_summary
from guard402.reports.reconcile.pricing import Money, Share, StepCost
from guard402.reports.reconcile.record import RunRecord, Step

Outcome = Literal["passed", "failed", "undetermined"]
_ANCHORED, _ASSERTED = "SETTLEMENT-ANCHORED", "OPERATOR-ASSERTED"


@dataclass(frozen=True, slots=True)
class Reconciliation:
    """The report on a run record. `to_json` has the details of each factor, task and step.

    Attributes:
        run_id: The run that the record describes.
        result: Whether the steps add up to the declared total (factor F6). It is also
            "DOES NOT HOLD" if the chain contradicts an EVM payment among them.
        outcome: The overall result, which also takes each settlement's check into account.
        anchored_steps: How many steps the chain shows as paid and bound to their task.
        submitted_steps: How many steps the record has.
    """

    run_id: str
    result: ClosingResult
    outcome: Outcome
    anchored_steps: int
    submitted_steps: int
    _document: Json = field(repr=False)

    def to_json(self) -> Json:
        """Returns the whole report as a JSON object, which `sign_report` can sign."""
        return deepcopy(self._document)


def build_report(
    record: RunRecord,
    costs: Sequence[StepCost],
    evidence: Evidence,
    rpc_networks: Collection[str],
    now: float,
) -> Reconciliation:
    grades = grade_steps(record.run_id, costs, evidence)
    checks = check_payments(costs, grades, evidence, rpc_networks)
    factors = Factors(record, costs, grades)
    figures = factors.to_json()
    # The criteria have no failing grade for an EVM payment, so a false one fails the total.
    has_false_payment = any(
        check.status == "contradicted" and grades[step_id].status == "UNVERIFIED"
        for step_id, check in checks.items()
    )
    result: ClosingResult = "DOES NOT HOLD" if has_false_payment else figures["F6"]["result"]
    outcome = _outcome(result, checks)
    document = heading("guard402-reconciliation/1", record) | {
        "generated_at": iso(now),
        "result": result,
        "outcome": outcome,
        "chain_check": summary(costs, checks, rpc_networks),
        "pricing": pricing_summary(costs),
        "tasks": _tasks(costs, grades, factors.shares),
        "factors": figures,
        "steps": [
            _step(cost, grades.get(cost.step.id), checks.get(cost.step.id)) for cost in costs
        ],
        "limits": list(LIMITS),
    }
    anchored = figures["F1"]["anchored_steps"]
    return Reconciliation(record.run_id, result, outcome, anchored, len(costs), document)


def _outcome(result: ClosingResult, checks: dict[str, ChainCheck]) -> Outcome:
    found = {result, *(check.status for check in checks.values())}
    if found & {"DOES NOT HOLD", "contradicted"}:
        return "failed"
    return "undetermined" if found & {"CANNOT CLOSE", "could_not_check"} else "passed"


def _label(grade: SettlementGrade | None) -> str:
    return _ANCHORED if grade and grade.status == "ANCHORED" else _ASSERTED


def _tasks(
    costs: Sequence[StepCost], grades: dict[str, SettlementGrade], shares: dict[str, list[Share]]
) -> list[Json]:
    """Totals each task's costs. Anchored and asserted amounts are never added together."""
    tasks: dict[str, dict[str, list[Money]]] = defaultdict(lambda: {_ANCHORED: [], _ASSERTED: []})
    for step, _, value, _, _ in costs:
        if step.task_key:
            tasks[step.task_key][_label(grades.get(step.id))] += [value] if value else []
        elif value:
            for share in shares.get(step.id, ()):
                tasks[share.task][_ASSERTED].append(Money(value.currency, share.amount))
    return [
        {"task_key": task} | {label: by_currency(add_up(values[label])) for label in values}
        for task, values in tasks.items()
    ]


def _step(cost: StepCost, grade: SettlementGrade | None, check: ChainCheck | None) -> Json:
    step, value = cost.step, cost.value
    settlement = None
    if step.settlement and grade and check:
        s3 = "S3-VERIFIED" if grade.s3_verified else "S3-UNVERIFIED"
        settlement = {
            "status": grade.status,
            "why": grade.why,
            "conditions": grade.conditions,
            "s3": s3 if grade.status == "ANCHORED" else None,
            "memo_form": grade.memo_form,
            "slot": grade.slot,
            "chain_check": check._asdict(),
            "claim": step.settlement.to_json(),
        }
    return {
        "id": step.id,
        "task_key": step.task_key,
        "description": step.description,
        **step.model_dump(mode="json", include={"started_at", "ended_at"}),
        "amount": value and money(value.amount),
        "currency": value and value.currency,
        "label": _label(grade),
        "pricing": cost.pricing,
        "price_source": step.price and step.price.source,
        "settlement": settlement,
    } | _ceiling(step)


def _ceiling(step: Step) -> Json:
    if step.ceiling is None:
        return {}
    return {"ceiling": money(step.ceiling), "at_ceiling": step.is_at_ceiling}
