"""A run record and the chain's evidence, put together as a report."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Literal

from guard402.model.times import iso
from guard402.reports.reconcile.allocation import Share
from guard402.reports.reconcile.amounts import add_up, by_currency, money
from guard402.reports.reconcile.anchoring import Grade, grade_steps
from guard402.reports.reconcile.evidence import Evidence
from guard402.reports.reconcile.factors import Factors, Json, Result
from guard402.reports.reconcile.precheck import census, heading
from guard402.reports.reconcile.pricing import Line, Value
from guard402.reports.reconcile.record import RunRecord
from guard402.reports.reconcile.scope import LIMITS

Outcome = Literal["passed", "failed", "undetermined"]
_ANCHORED, _ASSERTED = "SETTLEMENT-ANCHORED", "OPERATOR-ASSERTED"


@dataclass(frozen=True, slots=True)
class Reconciliation:
    """`result` is the arithmetic (F6). `outcome` takes in the settlements too."""

    run_id: str
    result: Result
    outcome: Outcome
    anchored_steps: int
    submitted_steps: int
    _document: Json = field(repr=False)

    def to_json(self) -> Json:
        return deepcopy(self._document)


def build_report(
    record: RunRecord, lines: Sequence[Line], evidence: Evidence, now: float
) -> Reconciliation:
    grades = grade_steps(record.run_id, lines, evidence)
    factors = Factors(record, lines, grades)
    figures = factors.to_json()
    result = figures["F6"]["result"]
    outcome = _outcome(result, grades)
    document = heading("guard402-reconciliation/1", record) | {
        "generated_at": iso(now),
        "result": result,
        "outcome": outcome,
        "pricing": census(lines),
        "tasks": _tasks(lines, grades, factors.shares),
        "factors": figures,
        "steps": [_step(line, grades.get(line.step.id)) for line in lines],
        "limits": list(LIMITS),
    }
    anchored = figures["F1"]["anchored_steps"]
    return Reconciliation(record.run_id, result, outcome, anchored, len(lines), document)


def _outcome(result: Result, grades: dict[str, Grade]) -> Outcome:
    found = {result, *(grade.status for grade in grades.values())}
    if found & {"DOES NOT HOLD", "ANCHOR-FAILED", "DOUBLE-CLAIM"}:
        return "failed"
    return "undetermined" if found & {"CANNOT CLOSE", "COULD-NOT-CHECK"} else "passed"


def _label(grade: Grade | None) -> str:
    return _ANCHORED if grade and grade.status == "ANCHORED" else _ASSERTED


def _tasks(
    lines: Sequence[Line], grades: dict[str, Grade], shares: dict[str, list[Share]]
) -> list[Json]:
    """The two labels are never added together."""
    tasks: dict[str, dict[str, list[Value]]] = defaultdict(lambda: {_ANCHORED: [], _ASSERTED: []})
    for step, _, value, _, _ in lines:
        if step.task_key:
            tasks[step.task_key][_label(grades.get(step.id))] += [value] if value else []
        elif value:
            for share in shares.get(step.id, ()):
                tasks[share.task][_ASSERTED].append(Value(value.currency, share.amount))
    return [
        {"task_key": task} | {label: by_currency(add_up(values[label])) for label in values}
        for task, values in tasks.items()
    ]


def _step(line: Line, grade: Grade | None) -> Json:
    step, value = line.step, line.value
    settlement = None
    if step.settlement and grade:
        s3 = "S3-VERIFIED" if grade.s3_verified else "S3-UNVERIFIED"
        settlement = {
            "status": grade.status,
            "why": grade.why,
            "conditions": grade.conditions,
            "s3": s3 if grade.status == "ANCHORED" else None,
            "memo_form": grade.memo_form,
            "slot": grade.slot,
            "claim": step.settlement.to_json(),
        }
    return {
        "id": step.id,
        "task_key": step.task_key,
        "description": step.description,
        "amount": value and money(value.amount),
        "currency": value and value.currency,
        "label": _label(grade),
        "pricing": line.pricing,
        "price_source": step.price and step.price.source,
        "settlement": settlement,
    }
