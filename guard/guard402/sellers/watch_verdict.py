"""What one probe means for a watch: its result, the alerts to send, and the state to keep."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from guard402.dialects.challenge import from_capture
from guard402.model import reasons
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.json_form import JsonForm
from guard402.model.money import format_dollars
from guard402.model.probes import probe_key
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.model.times import utc
from guard402.policy.drift.diff import field_grades
from guard402.purchase.decision import Alert
from guard402.sellers.change_tracker import (
    PRICE_RULES,
    ChangeTracker,
    TrackedTerms,
    note_unreadable,
)
from guard402.sellers.observation import Observation
from guard402.sellers.watch_news import Outage
from guard402.sellers.watch_state import UNWATCHED, WatchState

_FIX = "Watching approves nothing. To see what moved: guard402 history"

WatchOutcome = Literal["first", "same", "changed", "unknown"]


@dataclass(frozen=True, slots=True)
class WatchResult(JsonForm):
    endpoint: str
    request: str  # a digest, which tells apart requests that differ in their query or body
    outcome: WatchOutcome
    message: str
    at: datetime
    alert: Alert | None = None  # None also for a difference from a baseline that was told before
    news: bool = False  # Whether a person should hear of it. A flapping price is not news.


def result_of(
    request: RequestFacts, seen: Observation, outcome: WatchOutcome, message: str
) -> WatchResult:
    return WatchResult(request.endpoint, probe_key(request), outcome, message, utc(seen.started_at))


class WatchVerdict:
    """Judges one probe against the stored state, or against a saved 402 `baseline`.

    Attributes:
        state: What to store.
        alerts: What to send, in order.
        is_flap: The price went back to a recent one, which counts under the last alert.
    """

    def __init__(
        self,
        request: RequestFacts,
        seen: Observation,
        stored: WatchState | None,
        tracker: ChangeTracker,
        baseline: Challenge | None,
        now: float,
    ) -> None:
        self._request, self._seen, self._tracker, self._now = request, seen, tracker, now
        self._has_baseline, self._is_new = baseline is not None, stored is None
        self.state = stored or UNWATCHED
        self.alerts: list[Alert] = []
        self.is_flap = False
        self._before = self.state.terms
        if baseline:
            self._before = tracker.compare(TrackedTerms(), baseline, seen.answered or request).state
        if seen.challenge and seen.answered and seen.status == 402:
            result = self._of_challenge(seen.challenge, seen.answered)
        else:
            result = self._of_absence()
        if self.alerts:
            result = replace(result, alert=result.alert or self.alerts[-1], news=True)
        self.result = result

    def _of_challenge(self, challenge: Challenge, answered: RequestFacts) -> WatchResult:
        after, changes, screening = self._tracker.compare(self._before, challenge, answered)
        price = format_dollars(screening.quotes[0].micros) if screening.quotes else None
        asked = f"it asks {price}" if price else f"unpayable: {screening.skipped[0].message}"
        self._tell(self.state.outage.end(asked))
        swings = self.state.swings.after_probe(challenge, self._now)
        if settled := swings.settled():
            self._tell(settled)
            swings = swings.told()
        self.state = self.state._replace(outage=Outage(), swings=swings)
        if changes:
            return self._of_changes(after, changes)
        self.state = self.state._replace(terms=after._replace(told=""))
        message = "; ".join(alert.message for alert in self.alerts) or asked
        return self._result("first" if self._before.capture is None else "same", message)

    def _of_absence(self) -> WatchResult:
        seen, why = self._seen, self._seen.absence()
        said = f"its challenge came with a {seen.status}" if seen.challenge else why.message
        if seen.status == 402 and why.rule == reasons.CHALLENGE_UNREADABLE.slug:
            after, changes = note_unreadable(self._before, why)
            if changes:
                return self._of_changes(after, changes)
        elif self._before.capture:
            outage, news = self.state.outage.after_miss(seen, said)
            self.state = self.state._replace(outage=outage)
            self._tell(news)
        result = self._result("unknown", f"{said}. {why.fix}" if why.status == "FAIL" else said)
        # A mistyped URL never raises an alert, so its first probe must be heard of.
        return replace(result, news=self._is_new and not self._before.capture)

    def _of_changes(self, after: TrackedTerms, changes: list[Finding]) -> WatchResult:
        message = excerpt("; ".join(dict.fromkeys(change.message for change in changes)), 1500)
        result, swings = self._result("changed", message), self.state.swings
        was_told = self._has_baseline and message == self.state.terms.told
        self.state = self.state._replace(terms=after._replace(told=message))
        if was_told:
            return result
        alert = Alert(changes[0].rule, result.endpoint, message, _FIX, fields=self._grades())
        self.is_flap = swings.has_just_returned and all(c.rule in PRICE_RULES for c in changes)
        if self.is_flap:
            swings = swings.keeping_back(alert.code, message)
        else:
            swings = swings.told()
            self.alerts.append(alert)
        self.state = self.state._replace(swings=swings)
        return replace(result, alert=alert)

    def _grades(self) -> dict[str, str]:
        before, challenge = self._before.capture, self._seen.challenge
        return field_grades(from_capture(before), challenge) if before and challenge else {}

    def _tell(self, news: Finding | None) -> None:
        if news:
            fix = _FIX if news.rule in PRICE_RULES else news.fix
            self.alerts.append(Alert(news.rule, self._request.endpoint, news.message, fix))

    def _result(self, outcome: WatchOutcome, message: str) -> WatchResult:
        return result_of(self._request, self._seen, outcome, message)
