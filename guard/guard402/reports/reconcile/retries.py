"""Follows `retry_of` back to each retry's original."""

from collections.abc import Sequence
from typing import NamedTuple

from guard402.reports.reconcile.record import Step


class Ancestry(NamedTuple):
    originals: dict[str, str]  # by the id of each retry; the original may be missing from the run
    cycles: list[list[str]]  # a cycle has no original, so the first of it to be met stands in


def trace_retries(steps: Sequence[Step]) -> Ancestry:
    parents = {step.id: step.retry_of for step in steps if step.retry_of}
    ancestry = Ancestry({}, [])
    for start in parents:
        path: dict[str, int] = {}
        at = start
        while at in parents and at not in ancestry.originals and at not in path:
            path[at] = len(path)
            at = parents[at]
        if at in path:
            ancestry.cycles.append(list(path)[path[at] :])
        ancestry.originals.update(dict.fromkeys(path, ancestry.originals.get(at, at)))
    return ancestry
