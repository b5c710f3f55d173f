"""What a record shows without the chain, and the disclaimers that every report carries."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from guard402.model.json_form import json_fields
from guard402.reports.reconcile.anchoring import in_scope, transaction_of
from guard402.reports.reconcile.pricing import Pricing, StepCost
from guard402.reports.reconcile.record import RunRecord

LIMITS = (
    # This one must stay first: the command repeats it under the verdict.
    "An anchored binding shows that a payment carried a task's key when it settled. "
    "It does not prove that the task caused the payment, or was served by it.",
    "SETTLEMENT-ANCHORED marks a listed payment that was read, finalized, from a public chain, "
    "that matched the record exactly, and whose own memo names its run and task. That vouches for "
    "the payment alone, and not for the operator, the agent, the run or the task.",
    "Every other figure is OPERATOR-ASSERTED: the operator's word, filed under the run and the "
    "tasks that the operator chose.",
    "The chain says nothing of model tokens and other usage, or of provider accounts, cards, "
    "invoices and subscriptions. Usage without a price stays unpriced: no rate is estimated.",
    "Only the record with the hash in this report was examined. Nothing here is evidence about "
    "other steps, runs or wallets, and a payment that is missing here may still have been made.",
    "Totals add up what is listed, and anchored totals only what is listed, bound and settled. "
    "Do not quote any figure as the whole cost of a run or a task, as a percentage of that cost, "
    "or as a complete attribution.",
    "Nothing here says whether spending was needed, efficient, fairly priced or wasted. Retries "
    "and branches count at their full value.",
    "This looks back. It approves no spending, checks no budget, and takes the place of no "
    "control that acts before a payment.",
)


CRITERIA = "subset-s-reconciliation/v1"


@dataclass(frozen=True, slots=True)
class Precheck:
    """A summary of a well-formed run record, made without reading the chain.

    Attributes:
        format: The name and version of this document's format.
        criteria_id: The criteria that a report would apply.
        run_id: The run that the record describes.
        record_sha256: The hash of the record's values.
        steps: How many steps the record has.
        settlements: How many settlements are `listed`, `in_scope` and `readable` from the chain.
        pricing: The counts of steps by pricing state and by source, and the price lists named.
        factors: For each of F1 to F9, whether it is `assessable` and, if not, `why`.
    """

    format: str
    criteria_id: str
    run_id: str
    record_sha256: str
    steps: int
    settlements: dict[str, int]
    pricing: dict[str, Any]
    factors: dict[str, dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        """Returns this as a JSON object, with the report's disclaimers under `limits`."""
        return json_fields(self) | {"limits": list(LIMITS)}


def build_precheck(record: RunRecord, costs: Sequence[StepCost]) -> Precheck:
    settlements = {
        "listed": sum(step.settlement is not None for step in record.steps),
        "in_scope": sum(in_scope(cost) is not None for cost in costs),
        "readable": sum(transaction_of(cost) is not None for cost in costs),
    }
    lacks = _lacks(record, costs, settlements["readable"])
    names = (f"F{number}" for number in range(1, 10))
    return Precheck(
        **heading("guard402-precheck/1", record),
        steps=len(costs),
        settlements=settlements,
        pricing=pricing_summary(costs),
        factors={name: {"assessable": name not in lacks, "why": lacks.get(name)} for name in names},
    )


def heading(kind: str, record: RunRecord) -> dict[str, Any]:
    return {
        "format": kind,
        "criteria_id": CRITERIA,
        "run_id": record.run_id,
        "record_sha256": record.sha256(),
    }


def pricing_summary(costs: Sequence[StepCost]) -> dict[str, Any]:
    states = Counter(cost.pricing for cost in costs)
    prices = [cost.step.price for cost in costs if cost.step.price]
    sources: Counter[str] = Counter(price.source for price in prices)
    return {
        "states": {state: states[state] for state in get_args(Pricing)},
        "sources": {source: sources[source] for source in ("PS-1", "PS-2", "PS-3")},
        "price_lists": sorted({p.reference for p in prices if p.source == "PS-1" and p.reference}),
    }


def _lacks(record: RunRecord, costs: Sequence[StepCost], readable: int) -> dict[str, str]:
    lacks = {}
    if not readable:
        lacks = dict.fromkeys(("F1", "F2", "F5"), "no step has a Solana transaction to anchor")
    if not any(cost.is_priced for cost in costs):
        lacks["F2"] = "no step is priced"
    if valueless := sum(cost.value is None for cost in costs):
        lacks["F6"] = f"steps without a value: {valueless:,}"
    if record.declared_total is None:
        lacks["F6"] = "the record has no declared_total"
    return lacks
