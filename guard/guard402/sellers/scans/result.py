"""The results of a scan, and what they add up to."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from guard402.model.findings import Finding, Status
from guard402.sellers.preflights.result import PreflightResult, verdict_of
from guard402.sellers.scans.listing import Difference


@dataclass(frozen=True, slots=True)
class ScanResult:
    place: str  # where the input names it, such as "line 3"
    problems: tuple[Finding, ...]  # every finding that is not a PASS
    differences: tuple[Difference, ...] = ()
    preflight: PreflightResult | None = None  # None for an entry that cannot be used

    @property
    def verdict(self) -> Status:
        return verdict_of(finding.status for finding in self.problems)

    @property
    def url(self) -> str | None:
        return self.preflight.url if self.preflight else None

    def to_json(self) -> dict[str, Any]:
        return {
            "place": self.place,
            "url": self.url,
            "verdict": self.verdict,
            "problems": [finding.to_json() for finding in self.problems],
            "differences": [difference.to_json() for difference in self.differences],
            "preflight": self.preflight.to_json() if self.preflight else None,
        }


@dataclass(frozen=True, slots=True)
class ScanReport:
    results: tuple[ScanResult, ...]  # in the order of the input
    total: int  # more than there are results, if the scan was interrupted
    seconds: float

    @property
    def interrupted(self) -> bool:
        return len(self.results) < self.total

    @property
    def verdict(self) -> Status:
        unscanned: list[Status] = ["INCONCLUSIVE"] if self.interrupted else []
        return verdict_of([*(result.verdict for result in self.results), *unscanned])

    @property
    def verdicts(self) -> dict[str, int]:
        counts = Counter[str](result.verdict for result in self.results)
        return {status: counts[status] for status in ("PASS", "FAIL", "INCONCLUSIVE")}

    @property
    def problems(self) -> dict[str, int]:
        """How many endpoints did not pass each rule."""
        return _ranked(rule for r in self.results for rule in {f.rule for f in r.problems})

    @property
    def differences(self) -> dict[str, int]:
        """How many endpoints differ from their listing in each way."""
        return _ranked(kind for r in self.results for kind in {d.kind for d in r.differences})

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "summary": {
                "total": self.total,
                "scanned": len(self.results),
                "interrupted": self.interrupted,
                "seconds": round(self.seconds, 3),
                "verdicts": self.verdicts,
                "problems": self.problems,
                "differences": self.differences,
            },
            "results": [result.to_json() for result in self.results],
        }


def _ranked(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda pair: (-pair[1], pair[0])))
