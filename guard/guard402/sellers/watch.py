"""`guard402 watch`: probes endpoints repeatedly, and alerts once for each change of terms.

Watching approves nothing: a payment is still held for a change that a watch has reported.
"""

import json
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self

from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.settings import AlertSinks
from guard402.dialects.challenge import from_capture
from guard402.dialects.saved import as_submission, read_saved_file, read_submission
from guard402.io.fan_out import fan_out
from guard402.model import limits, reasons
from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.encoding import dump_json
from guard402.model.errors import InputError, StoreError
from guard402.model.findings import Finding
from guard402.model.json_form import JsonForm
from guard402.model.money import format_dollars
from guard402.model.probes import probe_key
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.model.times import utc
from guard402.policy.drift.diff import field_grades
from guard402.policy.settings import Policy
from guard402.purchase.decision import Alert
from guard402.sellers.change_tracker import ChangeTracker, TrackedTerms, note_unreadable
from guard402.sellers.inspector import Inspector, probe_policy
from guard402.sellers.observation import Observation, observe_saved
from guard402.sellers.prober import Headers, Prober, Target, require_one_origin
from guard402.sellers.scan import CONCURRENCY, PER_ORIGIN
from guard402.sellers.scan_input import read_entries
from guard402.store import StoreLocation, store_at
from guard402.store.sql import Table

WATCH_SECONDS = 300.0
_JITTER = 0.1
_DOUBLINGS = 3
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


def read_targets(
    sources: Iterable[str | os.PathLike[str]],
    method: str | None = None,
    body: bytes | None = None,
    headers: Headers = None,
) -> list[Target]:
    """Returns each distinct request once. A string is a URL, and a Path is a file as for `scan`."""
    targets = []
    for source in sources:
        if isinstance(source, str):
            targets.append(Target.of(source, method, body))
            continue
        if method or body is not None:
            raise InputError("usage", "A method or a body goes with a URL, not with a file.")
        for entry in read_entries(source, Prober(), False, None):
            if entry.problem:  # Skipping it would silently leave it unwatched.
                where = f"{os.fspath(source)}, {entry.place}"
                raise InputError("bad_file", f"{where}: {entry.problem.message}")
            targets += filter(None, [entry.target])
    if headers:
        require_one_origin(targets)
    return list({probe_key(t.describe()): t.with_headers(headers) for t in targets}.values())


def only_news(results: Iterable[WatchResult]) -> Iterator[WatchResult]:
    """Keeps each request's first result, each alert, and the start and end of an outage."""
    was_down: dict[str, bool] = {}
    for result in results:
        is_down = result.outcome == "unknown"
        if result.alert or was_down.get(result.request) != is_down:
            yield result
        was_down[result.request] = is_down


def pause(interval: float, failures: int) -> float:
    """Returns the seconds to the next probe: more while a seller is down, and with some jitter."""
    backoff = 1 << min(failures, _DOUBLINGS)
    return interval * backoff * random.uniform(1 - _JITTER, 1 + _JITTER)


class Watches(Table):
    """The `watches` table, which holds the tracked terms of each watched request."""

    def get(self, request: str) -> TrackedTerms:
        """Also makes the transaction depend on this state, so that only one watcher alerts."""
        sql = "SELECT state FROM watches WHERE request = ?"
        state = self._value(sql, request)
        self._require(f"COALESCE(({sql}), '') = ?", request, state or "")
        return TrackedTerms(**json.loads(state)) if state else TrackedTerms()

    def put(self, request: str, state: TrackedTerms) -> None:
        self._change(
            "INSERT INTO watches (request, state) VALUES (?, ?)"
            " ON CONFLICT (request) DO UPDATE SET state = excluded.state",
            *(request, dump_json(state._asdict())),
        )


class Watcher:
    """Compares each quote with the last one or, if it is given, with the saved 402 `baseline`."""

    def __init__(
        self,
        *,
        baseline: os.PathLike[str] | None = None,
        policy: Policy | None = None,
        alerts: AlertSinks | None = None,
        on_alert: Callable[[Alert], Any] | None = None,
        allow_private: bool = False,
        timeout: float = limits.PROBE_SECONDS,
        store: StoreLocation = None,
    ) -> None:
        policy = policy or Policy()
        self._baseline = _read_baseline(baseline) if baseline else None
        self._tracker, self._alerts = ChangeTracker(policy), Dispatcher(on_alert, alerts)
        self._inspector = Inspector(allow_private, timeout, policy.assets, store)
        self._store, self._on_alert = store_at(store), on_alert

    def configure(self, policy: Policy, alerts: AlertSinks) -> None:
        """Takes new settings, between two rounds. Queued alerts still go to the old sinks."""
        self._tracker, self._alerts = ChangeTracker(policy), Dispatcher(self._on_alert, alerts)
        self._inspector.policy = probe_policy(policy.assets)

    def once(self, targets: Sequence[Target]) -> list[WatchResult]:
        return [result for _, result in sorted(self._round(targets), key=lambda done: done[0])]

    def forever(
        self,
        targets: Sequence[Target],
        interval: float = WATCH_SECONDS,
        before_round: Callable[[], None] = lambda: None,
    ) -> Iterator[WatchResult]:
        if not limits.SHORTEST_WATCH_SECONDS <= interval <= limits.LONGEST_WATCH_SECONDS:
            days = limits.LONGEST_WATCH_SECONDS // limits.DAY
            message = f"The interval is from {limits.SHORTEST_WATCH_SECONDS} s to {days} days."
            raise InputError("usage", message)
        due, failures = dict.fromkeys(targets, 0.0), dict.fromkeys(targets, 0)
        while True:
            time.sleep(max(0, min(due.values()) - time.monotonic()))
            before_round()
            ready = [target for target, at in due.items() if at <= time.monotonic()]
            for index, result in self._round(ready):
                target = ready[index]
                failures[target] = failures[target] + 1 if result.outcome == "unknown" else 0
                due[target] = time.monotonic() + pause(interval, failures[target])
                yield result

    def _round(self, targets: Sequence[Target]) -> Iterator[tuple[int, WatchResult]]:
        def origin(target: Target) -> str:
            return target.describe().origin

        probes = fan_out(targets, self._inspector.inspect, origin, CONCURRENCY, PER_ORIGIN)
        for index, inspection in probes:
            result = self._record(targets[index].describe(), inspection.seen)
            if result.alert:
                self._alerts.send(result.alert)
            yield index, result

    def _record(self, request: RequestFacts, seen: Observation) -> WatchResult:
        """Compares and saves in one transaction, so that only one of a store's watchers alerts."""
        try:
            return self._store.write(
                lambda ledger: self._judge(Watches(ledger.transaction), request, seen)
            )
        except StoreError as error:
            return _result(request, seen, "unknown", error.message)

    def _judge(self, watches: Watches, request: RequestFacts, seen: Observation) -> WatchResult:
        result = partial(_result, request, seen)
        # This key is stored, so what it hashes must not change.
        key = digest(probe_key(request), self._baseline and self._baseline.to_capture())
        stored = before = watches.get(key)
        if self._baseline:
            before = self._tracker.compare(
                TrackedTerms(), self._baseline, seen.answered or request
            ).state
        if seen.challenge and seen.answered and seen.status == 402:
            after, changes, screening = self._tracker.compare(before, seen.challenge, seen.answered)
            price = format_dollars(screening.quotes[0].micros) if screening.quotes else None
            now = f"it asks {price}" if price else f"unpayable: {screening.skipped[0].message}"
        else:
            why = seen.absence()
            broken = seen.status == 402 and why.rule == reasons.CHALLENGE_UNREADABLE.slug
            after, changes = note_unreadable(before, why) if broken else (before, [])
            now = f"its challenge came with a {seen.status}" if seen.challenge else why.message
            if not changes:
                return result("unknown", f"{now}. {why.fix}" if why.status == "FAIL" else now)
        message = excerpt("; ".join(dict.fromkeys(change.message for change in changes)), 1500)
        watches.put(key, after._replace(told=message))
        if not changes:
            return result("first" if before.capture is None else "same", now)
        if self._baseline and message == stored.told:
            return result("changed", message)
        return result("changed", message, _alert(request, changes[0], message, before, seen))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._alerts.flush()
        self._inspector.close()
        self._store.close()


def _result(
    request: RequestFacts,
    seen: Observation,
    outcome: WatchOutcome,
    message: str,
    alert: Alert | None = None,
) -> WatchResult:
    at = utc(seen.started_at)
    return WatchResult(request.endpoint, probe_key(request), outcome, message, at, alert)


def _alert(
    request: RequestFacts, gravest: Finding, message: str, before: TrackedTerms, seen: Observation
) -> Alert:
    grades = {}
    if before.capture and seen.challenge:
        grades = field_grades(from_capture(before.capture), seen.challenge)
    return Alert(gravest.rule, request.endpoint, message, _FIX, fields=grades)


def _read_baseline(path: os.PathLike[str]) -> Challenge:
    seen = observe_saved(read_submission(as_submission(read_saved_file(path))), time.time())
    if seen.challenge is None:
        message = f"{os.fspath(path)} cannot be a baseline: {seen.absence().message}."
        raise InputError("bad_file", message, "Make one with: guard402 capture URL -o FILE")
    return seen.challenge
