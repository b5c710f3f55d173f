"""Scores a seller by 402xAgent's formula, from our own record. The score stops no payment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, takewhile
from statistics import mean
from typing import Any, Literal

from guard402.model.limits import DAY
from guard402.sellers.endpoint_history import EndpointHistory, QuotedTerms
from guard402.sellers.stability import SUMMARISED_PROBES

RATED_ENDPOINTS = 10
WEIGHTS = {
    **{"stability": 25, "drift": 20, "verdicts": 30},
    **{"freshness": 10, "quality": 15, "delivery": 15},
}
_QUALITY_TENTHS = {
    "quality_bad_status": 2,
    "quality_schema_mismatch": 3,
    "quality_bad_content_type": 4,
    "quality_unverified": 7,
    "quality_ok": 10,
}

Level = Literal["high", "medium", "low"]


@dataclass(frozen=True, slots=True)
class Reputation:
    host: str
    provisional_score: int
    components: dict[str, Fraction]  # from 0 to 1; only those with data
    capped: bool
    observations: int
    tracking_days: int

    @property
    def low_data(self) -> bool:
        return self.observations < 5 or self.tracking_days < 2

    @property
    def score(self) -> int | None:
        return None if self.low_data else self.provisional_score

    @property
    def band(self) -> Level | Literal["insufficient_data"]:
        if self.score is None:
            return "insufficient_data"
        return "high" if self.score >= 75 else "medium" if self.score >= 50 else "low"

    @property
    def confidence(self) -> Level:
        if self.observations >= 20 and self.tracking_days >= 14 and "quality" in self.components:
            return "high"
        return "medium" if self.observations >= 10 and self.tracking_days >= 5 else "low"

    @property
    def breakdown(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "value": round(float(value), 3),
                "weight": WEIGHTS[name],
                "points": round(float(value * WEIGHTS[name]), 3),
            }
            for name, value in self.components.items()
        }

    def to_json(self) -> dict[str, Any]:
        names = ("host", "score", "band", "confidence", "low_data", "provisional_score", "capped")
        inputs = {"observations": self.observations, "tracking_days": self.tracking_days}
        values = {name: getattr(self, name) for name in names}
        return values | {"breakdown": self.breakdown, "inputs": inputs}


def rate(
    host: str, endpoints: Sequence[EndpointHistory], delivered: int, paid: int, now: float
) -> Reputation:
    """Scores a host from its `endpoints`: at least one, with the most recently seen first."""
    endpoints = endpoints[:RATED_ENDPOINTS]
    quoted = [rows for endpoint in endpoints if (rows := endpoint.quoted)]
    times = [at for endpoint in endpoints for at in endpoint.times]
    verdicts, agreeing = _verdicts(endpoints, now)
    judged = verdicts.total()
    qualities = [_QUALITY_TENTHS.get(e.probes[-1].quality, 0) for e in endpoints if e.probes]
    found = {
        "stability": mean(_stability(rows, now) for rows in quoted) if quoted else None,
        "drift": _drift(quoted),
        "verdicts": Fraction(verdicts["pay"] * (judged + agreeing), 2 * judged**2)
        if judged
        else None,
        "freshness": _share(Fraction(14 * DAY - (now - max(times))) / (13 * DAY)),
        "quality": Fraction(sum(qualities), 10 * len(qualities)) if qualities else None,
        "delivery": Fraction(delivered, paid) if paid else None,
    }
    components = {name: value for name, value in found.items() if value is not None}
    points = sum((WEIGHTS[name] * value for name, value in components.items()), Fraction(0))
    score = int(100 * points / sum(WEIGHTS[name] for name in components) + Fraction(1, 2))
    capped = judged >= 5 and verdicts["pay"] * 5 < judged and score > 49
    return Reputation(
        host=host,
        provisional_score=49 if capped else score,
        components=components,
        capped=capped,
        observations=sum(endpoint.observations for endpoint in endpoints),
        tracking_days=max(0, int((now - min(times)) // DAY)),
    )


def _share(value: Fraction) -> Fraction:
    return max(Fraction(0), min(Fraction(1), value))


def _stability(rows: list[QuotedTerms], now: float) -> Fraction:
    *_, oldest_alike = takewhile(lambda row: row.terms == rows[-1].terms, reversed(rows))
    span = Fraction(now - rows[0].at)
    return _share(Fraction(now - oldest_alike.at) / span) if span > 0 else Fraction(1)


def _drift(quoted: list[list[QuotedTerms]]) -> Fraction | None:
    """Scores steadiness. A change of price alone costs 1, and any other change of terms costs 2."""
    costs = []
    for old, new in (step for rows in quoted for step in pairwise(rows[-SUMMARISED_PROBES:])):
        if old.terms._replace(amount="") != new.terms._replace(amount=""):
            costs.append(2)
        else:  # Another request may honestly have another price.
            costs.append(int(old.terms != new.terms and new.same_request))
    return _share(1 - Fraction(sum(costs), len(costs))) if costs else None


def _verdicts(endpoints: Sequence[EndpointHistory], now: float) -> tuple[Counter[str], int]:
    """Counts 30 days' pay and skip verdicts, and how many agree with their endpoint's latest."""
    counts, agreeing = Counter[str](), 0
    for endpoint in endpoints:
        recent = (probe.verdict for probe in endpoint.probes if probe.at >= now - 30 * DAY)
        if verdicts := [verdict for verdict in recent if verdict != "recheck"]:
            counts.update(verdicts)
            agreeing += verdicts.count(verdicts[-1])
    return counts, agreeing
