"""The first lines of a report: how it came out, and why, in plain words."""

from collections.abc import Iterator

from guard402.entry_points.formatting import Json, network_name
from guard402_cli.reconciliation.layout import Badge
from guard402_cli.wording import counted

_UNCONFIRMED = {
    "contradicted": "Contradicted",
    "pending": "Not final yet",
    "could_not_check": "Could not be checked",
    "not_checked": "Not checked",
}


def verdict(report: Json) -> Badge:
    check, closing = report["chain_check"], report["factors"]["F6"]
    if report["outcome"] == "failed":
        return Badge(f"Failed: {', and '.join(_faults(check, closing))}.", "bad")
    if report["outcome"] == "undetermined":
        return Badge(f"Undetermined: {', and '.join(_doubts(check, closing))}.", "unsure")
    if not report["steps"]:
        return Badge("Passed, but there was nothing to check: the record has no steps.", "unsure")
    if count := check["payments"] - check["confirmed"]:
        unconfirmed = counted(count, "payment")
        return Badge(f"Passed, but the chain has not confirmed {unconfirmed}.", "unsure")
    found = ["the chain confirmed every payment"] if check["payments"] else []
    if closing["declared_by"] != "ledger":  # The ledger's own sum cannot fail to add up.
        found.append("the steps add up to the declared total")
    if not found:
        return Badge("Passed, but with no payment and no total of your own to check.", "unsure")
    return Badge(f"Passed: {', and '.join(found)}.", "good")


def _faults(check: Json, closing: Json) -> Iterator[str]:
    if check["contradicted"]:
        yield f"the chain contradicts {counted(check['contradicted'], 'payment')}"
    if closing["result"] == "DOES NOT HOLD":
        yield "the steps do not add up to the declared total"


def _doubts(check: Json, closing: Json) -> Iterator[str]:
    if check["could_not_check"]:
        yield f"{counted(check['could_not_check'], 'payment')} could not be checked on the chain"
    if closing["declared_by"] is None:
        yield "the record declares no total to check"
    if count := len(closing["steps_without_value"]):
        yield "1 step has no value" if count == 1 else f"{count:,} steps have no value"


def grounds(report: Json) -> Iterator[str]:
    """The figures behind the verdict."""
    if report["chain_check"]["payments"]:
        yield _confirmed(report["chain_check"])
    for currency, entry in report["factors"]["F6"]["currencies"].items():
        if entry["result"] == "DOES NOT HOLD":
            gap, way = entry["delta"][1:], "more" if entry["delta"][0] == "+" else "less"
            yield f"The steps come to {gap} {currency} {way} than the {entry['declared']} declared."
    if count := sum(step.get("at_ceiling", False) for step in report["steps"]):
        yield (
            f"Steps that count at their ceiling: {count:,}. Their charges are not known, so a "
            "total that has them is the most that they cost."
        )
    coverage = report["factors"]["F1"]
    if anchored := coverage["anchored_steps"]:
        steps = coverage["submitted_steps"]
        yield f"Steps that the chain ties to their task: {anchored:,} of {steps:,}."
        yield report["limits"][0]


def _confirmed(check: Json) -> str:
    payments = counted(check["payments"], "payment")
    sentences = [f"The chain confirmed {check['confirmed']:,} of {payments}."]
    sentences += [f"{name}: {check[key]:,}." for key, name in _UNCONFIRMED.items() if check[key]]
    if networks := ", ".join(map(network_name, check["networks_without_rpc"])):
        sentences.append(f"No RPC is set for {networks}: add two to the rpc setting.")
    return " ".join(sentences)
