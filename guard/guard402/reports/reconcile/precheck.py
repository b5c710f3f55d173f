"""What can be said of a record without the chain."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, get_args

from guard402.reports.reconcile.anchoring import in_scope, transaction_of
from guard402.reports.reconcile.pricing import Line, Pricing
from guard402.reports.reconcile.record import RunRecord
from guard402.reports.reconcile.scope import LIMITS

CRITERIA = "subset-s-reconciliation/v1"


@dataclass(frozen=True, slots=True)
class Precheck:
    """A record that is well formed, and how much of a report it can support."""

    format: str
    criteria_id: str
    run_id: str
    record_sha256: str
    steps: int
    settlements: dict[str, int]
    pricing: dict[str, Any]
    factors: dict[str, dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"limits": list(LIMITS)}


def build_precheck(record: RunRecord, lines: Sequence[Line]) -> Precheck:
    settlements = {
        "listed": sum(step.settlement is not None for step in record.steps),
        "in_scope": sum(in_scope(line) is not None for line in lines),
        "readable": sum(transaction_of(line) is not None for line in lines),
    }
    lacks = _lacks(record, lines, settlements["readable"])
    names = (f"F{number}" for number in range(1, 10))
    return Precheck(
        **heading("guard402-precheck/1", record),
        steps=len(lines),
        settlements=settlements,
        pricing=census(lines),
        factors={name: {"assessable": name not in lacks, "why": lacks.get(name)} for name in names},
    )


def heading(kind: str, record: RunRecord) -> dict[str, Any]:
    return {
        "format": kind,
        "criteria_id": CRITERIA,
        "run_id": record.run_id,
        "record_sha256": record.sha256(),
    }


def census(lines: Sequence[Line]) -> dict[str, Any]:
    states = Counter(line.pricing for line in lines)
    prices = [line.step.price for line in lines if line.step.price]
    sources: Counter[str] = Counter(price.source for price in prices)
    return {
        "states": {state: states[state] for state in get_args(Pricing)},
        "sources": {source: sources[source] for source in ("PS-1", "PS-2", "PS-3")},
        "price_lists": sorted({p.reference for p in prices if p.source == "PS-1" and p.reference}),
    }


def _lacks(record: RunRecord, lines: Sequence[Line], readable: int) -> dict[str, str]:
    lacks = {}
    if not readable:
        lacks = dict.fromkeys(("F1", "F2", "F5"), "no step has a Solana transaction to anchor")
    if not any(line.is_priced for line in lines):
        lacks["F2"] = "no step is priced"
    if valueless := sum(line.value is None for line in lines):
        lacks["F6"] = f"steps without a value: {valueless:,}"
    if record.declared_total is None:
        lacks["F6"] = "the record has no declared_total"
    return lacks
