"""Delivers alerts on a thread, so that a slow sink never holds up whoever raised them."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable

from guard402.model import limits
from guard402.purchase.decision import Alert

log = logging.getLogger("guard402")


class SinkError(Exception):
    """A sink did not take an alert. The message holds no secret, so it is safe to log."""


class Outbox:
    """One sink's queue. A forked child starts with an empty one, since its parent delivers."""

    def __init__(self, name: str, deliver: Callable[[Alert], None]) -> None:
        self._name, self._deliver = name, deliver
        self._queues: dict[int, _Queue] = {}

    def put(self, alert: Alert) -> None:
        pid = os.getpid()
        queue = self._queues.get(pid)
        (queue or self._queues.setdefault(pid, _Queue(self._name, self._deliver))).put(alert)

    def wait(self, seconds: float) -> None:
        if queue := self._queues.get(os.getpid()):
            queue.idle.wait(seconds)


class _Queue:
    def __init__(self, name: str, deliver: Callable[[Alert], None]) -> None:
        self._name, self._deliver = name, deliver
        self._alerts: deque[Alert] = deque(maxlen=limits.QUEUED_ALERTS)
        self._dropped = 0
        self._lock = threading.Lock()
        self.idle = threading.Event()
        self.idle.set()

    def put(self, alert: Alert) -> None:
        with self._lock:
            self._dropped += len(self._alerts) == limits.QUEUED_ALERTS
            self._alerts.append(alert)
            if self.idle.is_set():
                self._start()

    def _start(self) -> None:
        worker = threading.Thread(target=self._drain, name="guard402-alerts", daemon=True)
        try:
            worker.start()
            self.idle.clear()
            threading.Thread(target=self._delay_exit, args=[worker], daemon=False).start()
        except RuntimeError:
            log.warning("guard402 could not start a thread for the alert %s.", self._name)

    def _delay_exit(self, worker: threading.Thread) -> None:
        """Keeps the process alive for a short while, so that queued alerts are delivered.

        This runs on a non-daemon thread, because multiprocessing's children skip atexit.
        """
        while worker.is_alive() and threading.main_thread().is_alive():
            worker.join(0.1)
        worker.join(limits.ALERT_EXIT_SECONDS)
        if worker.is_alive():
            log.warning("guard402 has stopped waiting for the alert %s.", self._name)

    def _drain(self) -> None:
        while alert := self._next():
            try:
                self._deliver(alert)
            except Exception as error:
                # The message of any other error may hold the webhook's URL.
                cause = error if isinstance(error, SinkError) else type(error).__name__
                log.warning("An alert did not reach the %s (%s): %s", self._name, cause, alert)

    def _next(self) -> Alert | None:
        with self._lock:
            dropped, self._dropped = self._dropped, 0
            alert = self._alerts.popleft() if self._alerts else None
            if alert is None:
                self.idle.set()
        if dropped:
            log.warning("The alert %s fell behind, and missed %d alerts.", self._name, dropped)
        return alert
