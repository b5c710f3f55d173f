"""Puts the JSON of a report, or of a precheck, into words and tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from guard402.entry_points.formatting import Json, quoted
from guard402_cli.reconciliation.layout import Badge, Outline, Section
from guard402_cli.reconciliation.steps import steps_section, transactions_section
from guard402_cli.reconciliation.terms import FACTORS
from guard402_cli.reconciliation.verdict import grounds, verdict

_TONES = {"HOLDS EXACTLY": "good", "DOES NOT HOLD": "bad", "CANNOT CLOSE": "unsure"}
_LABELS = ("SETTLEMENT-ANCHORED", "OPERATOR-ASSERTED")
_TERMS = ("priced", "unpriced", "unmetered", "unallocated", "declared", "delta")
_ASSESSABLE = {True: Badge("yes", "good"), False: Badge("no", "unsure")}
_IDS_SHOWN = 10


def of_precheck(precheck: Json) -> Outline:
    counts, notes = precheck["settlements"], [f"Steps: {precheck['steps']:,}."]
    if counts["listed"]:
        notes.append(
            f"Payments: {counts['listed']:,}, of which {counts['in_scope']:,} in a known token on "
            f"Solana, and {counts['readable']:,} of those with a transaction to read."
        )
    rows = [
        (_title(code), FACTORS[code].shows, _ASSESSABLE[entry["assessable"]], entry["why"])
        for code, entry in precheck["factors"].items()
    ]
    factors = Section("Factors", headings=("Factor", "Shows", "Assessable", "Why not"), rows=rows)
    return Outline(
        f"Precheck of run {precheck['run_id']}",
        Badge("The record is well formed. The chain was not read.", "good"),
        notes,
        [factors, _pricing(precheck["pricing"])],
        precheck["limits"],
        _source(precheck),
    )


def of_report(report: Json) -> Outline:
    factors = report["factors"]
    tasks = [(t["task_key"], *(_sums(t[label]) for label in _LABELS)) for t in report["tasks"]]
    sections = [
        Section("By task", headings=("Task", *_LABELS), rows=tasks, numeric=_LABELS),
        steps_section(report["steps"]),
        *_shares(factors),
        _closing(factors["F6"], report["result"]),
        _allocations(factors["F7"]),
        _observations(factors["F8"]),
        _repetition(factors["F9"]),
        _pricing(report["pricing"]),
        transactions_section(report["steps"]),
    ]
    return Outline(
        f"Reconciliation of run {report['run_id']}",
        verdict(report),
        list(grounds(report)),
        sections,
        report["limits"],
        f"{_source(report)} Made at {report['generated_at']}.",
    )


def _title(code: str) -> str:
    return f"{code} {FACTORS[code].name}"


def _factor(code: str, *content: Any) -> Section:
    return Section(_title(code), FACTORS[code].shows, *content)


def _shares(factors: Json) -> Iterator[Section]:
    coverage, value, unpriced, unmetered, binding = (factors[f"F{n}"] for n in range(1, 6))
    steps, anchored = f"{coverage['submitted_steps']:,}", coverage["anchored_steps"]
    if grades := _counts(coverage["settlements"]):
        yield _factor("F1", [f"Steps ANCHORED: {anchored:,} of {steps}. Payments: {grades}."])
    if anchored:
        shares = [
            f"ANCHORED: {entry['anchored']} of {entry[whole]} {currency} {whole}."
            for whole in ("priced", "declared")
            for currency, entry in (value[f"of_{whole}"] or {}).items()
        ]
        yield _factor("F2", shares)
    if unpriced["steps"]:
        yield _factor("F3", [f"{_tally(unpriced)} Usage: {_sums(unpriced['usage']) or 'none'}."])
    if unmetered["steps"]:
        resolved = unmetered["with_resolved_settlement"]
        found = f" With a payment that was found on Solana: {resolved:,}." if resolved else ""
        yield _factor("F4", [_tally(unmetered) + found])
    if binding["asserted"]:
        named = (
            f"Steps that name a task: {binding['asserted']:,} of {steps}. ANCHORED: {anchored:,}"
        )
        doubt = f", of which S3-UNVERIFIED: {binding['s3_unverified']:,}" if anchored else ""
        yield _factor("F5", [f"{named}{doubt}."])


def _closing(closing: Json, overall: str) -> Section:
    notes = [] if closing["currencies"] else [f"{closing['result']}."]
    if overall != closing["result"]:
        notes.append(
            f"This is the record's arithmetic alone. The chain contradicts a payment, so the total "
            f"{overall}."
        )
    if closing["declared_by"] is None:
        notes.append("The record declares no total.")
    if closing["declared_by"] == "ledger":
        notes.append("The declared total is the ledger's own sum, and no independent figure.")
    if valueless := closing["steps_without_value"]:
        notes.append(f"The total CANNOT CLOSE over steps without a value: {_ids(valueless)}.")
    rows = [
        (currency, *map(entry.get, _TERMS), Badge(entry["result"], _TONES[entry["result"]]))
        for currency, entry in closing["currencies"].items()
    ]
    amounts = ("Priced", "Unpriced", "Unmetered", "Unallocated", "Declared", "Difference")
    return _factor("F6", notes, ("Currency", *amounts, "Result"), rows, amounts)


def _allocations(disclosure: Json) -> Section:
    rows = [
        (
            *(entry["step"], entry["key"], task),
            f"{entry['shares'][task]} {entry['currency']}" if entry["shares"] else "UNALLOCATED",
            entry["remainders"].get(task),
        )
        for entry in disclosure["allocations"]
        for task in entry["targets"]
    ]
    unallocated = disclosure["unallocated"]
    notes = [f"UNALLOCATED. {_tally(unallocated)}"] if unallocated["steps"] else []
    return _factor("F7", notes, ("Step", "Key", "Task", "Share", "Rounding in it"), rows, ["Share"])


def _observations(seen: Json) -> Section:
    rows = [
        *((step, "is outside the declared window") for step in seen["outside_window"]),
        *(
            (entry["step"], f"retries {entry['retry_of']}, which is not in the record")
            for entry in seen["dangling_retries"]
        ),
        *((step, "is in a cycle of retries") for cycle in seen["retry_cycles"] for step in cycle),
        *(
            (entry["step"], "states {amount}; usage x price is {usage_x_price}".format_map(entry))
            for entry in seen["amount_mismatches"]
        ),
    ]
    notes = [
        f"These are spelt alike, and count as separate tasks: {', '.join(map(quoted, tasks))}."
        for tasks in seen["similar_task_keys"]
    ]
    for grade, key in (("ANCHOR-FAILED", "anchor_failed"), ("DOUBLE-CLAIM", "double_claims")):
        notes += [f"{grade}: {_ids(seen[key])}."] if seen[key] else []
    return _factor("F8", notes, ("Step", "Observation"), rows)


def _repetition(load: Json) -> Section:
    rows = [
        (f"retries of {c['original']}", c["steps"], _sums(c["total"]), _sums(c["chain"]))
        for c in load["chains"]
    ] + [(f"branch {b['branch']}", b["steps"], _sums(b["total"]), None) for b in load["branches"]]
    notes = [f"Retries. {_tally(load['retries'])}"] if load["retries"]["steps"] else []
    notes += [f"Branches: {load['branch_count']:,}."] if load["branch_count"] else []
    return _factor("F9", notes, ("What", "Steps", "Total", "With the original"), rows)


def _pricing(census: Json) -> Section:
    counts = {"Steps": _counts(census["states"]), "Price sources": _counts(census["sources"])}
    notes = [f"{name}: {listed}." for name, listed in counts.items() if listed]
    rows = [(reference,) for reference in census["price_lists"]]
    return Section("Pricing", "", notes, ("Price lists cited, which guard402 did not read",), rows)


def _source(document: Json) -> str:
    return f"Record SHA-256 {document['record_sha256']}. Criteria: {document['criteria_id']}."


def _tally(tally: Json) -> str:
    label = f" ({tally['label']})" if tally.get("label") and tally["total"] else ""
    return f"Steps: {tally['steps']:,}. Total: {_sums(tally['total']) or 'not known'}{label}."


def _ids(ids: Sequence[str]) -> str:
    more = len(ids) - _IDS_SHOWN
    return ", ".join(ids[:_IDS_SHOWN]) + (f", and {more:,} more" if more > 0 else "")


def _sums(totals: Mapping[str, str]) -> str | None:
    return ", ".join(f"{amount} {name}" for name, amount in totals.items()) or None


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
