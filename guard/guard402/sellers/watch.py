"""`guard402 watch`: probes endpoints repeatedly, and alerts once for each change or outage.

Watching approves nothing: a payment is still held for a change that a watch has reported.
"""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from guard402.alerts.outbox import Outbox
from guard402.alerts.settings import AlertSinks
from guard402.dialects.saved import as_submission, read_saved_file, read_submission
from guard402.io.fan_out import fan_out
from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.errors import InputError, StoreError
from guard402.model.probes import probe_key
from guard402.model.request import RequestFacts
from guard402.policy.settings import Policy
from guard402.sellers.change_tracker import PRICE_RULES, ChangeTracker
from guard402.sellers.inspector import Inspector, probe_policy
from guard402.sellers.observation import Observation, observe_saved
from guard402.sellers.prober import Headers, Prober, Target, require_one_origin
from guard402.sellers.scan import CONCURRENCY, PER_ORIGIN
from guard402.sellers.scan_input import read_entries
from guard402.sellers.watch_state import Watches
from guard402.sellers.watch_verdict import WatchResult, WatchVerdict, result_of
from guard402.store import StoreLocation, store_at
from guard402.store.alerts import Alerts
from guard402.store.ledger import SqlLedger

WATCH_SECONDS = 300.0
_JITTER = 0.1
_DOUBLINGS = 3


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


def unrepeated(results: Iterable[WatchResult]) -> Iterator[WatchResult]:
    """Keeps each request's first result, each change, and the start and end of an outage."""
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


class Watcher:
    """Compares each quote with the last one or, if it is given, with the saved 402 `baseline`."""

    def __init__(
        self,
        *,
        baseline: os.PathLike[str] | None = None,
        policy: Policy | None = None,
        alerts: AlertSinks | None = None,
        allow_private: bool = False,
        timeout: float = limits.PROBE_SECONDS,
        store: StoreLocation = None,
    ) -> None:
        policy = policy or Policy()
        self._baseline = _read_baseline(baseline) if baseline else None
        self._inspector = Inspector(allow_private, timeout, policy.assets, store)
        self._tracker, self._store = ChangeTracker(policy), store_at(store)
        self._outbox = Outbox(self._store, alerts or AlertSinks())

    def configure(self, policy: Policy, alerts: AlertSinks) -> None:
        """Takes new settings, between two rounds."""
        self._outbox.close()
        self._tracker, self._outbox = ChangeTracker(policy), Outbox(self._store, alerts)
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
            if result.news:
                self._outbox.send_waiting()
            yield index, result

    def _record(self, request: RequestFacts, seen: Observation) -> WatchResult:
        """One transaction saves the state with its alerts, so that none is lost or raised twice."""
        try:
            return self._store.write(partial(self._judge, request, seen))
        except StoreError as error:
            return replace(result_of(request, seen, "unknown", error.message), news=True)

    def _judge(self, request: RequestFacts, seen: Observation, ledger: SqlLedger) -> WatchResult:
        watches, alerts = Watches(ledger.transaction), Alerts(ledger.transaction)
        # This key is stored, so what it hashes must not change.
        key = digest(probe_key(request), self._baseline and self._baseline.to_capture())
        verdict = WatchVerdict(
            request, seen, watches.get(key), self._tracker, self._baseline, ledger.now
        )
        watches.put(key, verdict.state)
        about_price, sinks = digest(key, "price"), self._outbox.sink_ids
        for alert in verdict.alerts:
            alerts.add(alert, about_price if alert.code in PRICE_RULES else key, sinks)
        if verdict.is_flap:
            alerts.count_again(about_price)
        return verdict.result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._outbox.close()
        self._inspector.close()
        self._store.close()


def _read_baseline(path: os.PathLike[str]) -> Challenge:
    seen = observe_saved(read_submission(as_submission(read_saved_file(path))), time.time())
    if seen.challenge is None:
        message = f"{os.fspath(path)} cannot be a baseline: {seen.absence().message}."
        raise InputError("bad_file", message, "Make one with: guard402 capture URL -o FILE")
    return seen.challenge
