"""Background threads that a process waits for, briefly, before it ends."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial

from guard402.model import limits

log = logging.getLogger("guard402")

# Does what it can, and returns the seconds until it should run again. Infinity is never.
Job = Callable[[], float]

AWAITED_PAUSE_SECONDS = 2.0  # An ending process sits out a job's pause only if it is this short.


class Workers:
    """Runs each job on a thread of its own. It serves one process, since a fork has no threads."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._changed = threading.Condition()
        self._due = dict.fromkeys(jobs, math.inf)  # on the monotonic clock
        self._soon: set[Job] = set()
        self._running: set[Job] = set()
        self._threads: set[Callable[[], object]] = set()  # what each live one is for
        self._is_stopping = False

    def wake(self, job: Job, after: float = 0) -> None:
        with self._changed:
            if after and self._due[job] <= time.monotonic() + after:
                return
            self._schedule(job, after)
            # All start now, since Python may refuse to start one once the main thread has ended.
            for each in self._due:
                self._start(each, partial(self._work, each), daemon=True)
            self._hold_exit()

    def stop(self) -> None:
        """Lets the threads end once only long pauses are left."""
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()

    def resume(self) -> None:
        self._is_stopping = False

    def wait(self, seconds: float) -> bool:
        """Whether all that was due got done in time."""
        with self._changed:
            return self._changed.wait_for(lambda: self._is_idle, seconds)

    @property
    def _is_idle(self) -> bool:
        return not (self._soon or self._running)

    def _schedule(self, job: Job, after: float) -> None:
        self._due[job] = min(self._due[job], time.monotonic() + after)
        if after <= AWAITED_PAUSE_SECONDS:
            self._soon.add(job)
        self._changed.notify_all()

    def _start(self, purpose: Callable[[], object], run: Callable[[], None], daemon: bool) -> None:
        if purpose in self._threads:
            return
        try:
            threading.Thread(target=run, name="guard402-alerts", daemon=daemon).start()
            self._threads.add(purpose)
        except RuntimeError:
            log.warning("guard402 could not start a thread for alerts.")

    def _work(self, job: Job) -> None:
        while self._take_turn(job):
            pause = math.inf
            try:
                pause = job()
            except Exception as error:  # Its message might hold the webhook's URL.
                log.warning("guard402 could not handle an alert (%s).", type(error).__name__)
            with self._changed:
                self._running.discard(job)
                self._schedule(job, pause)

    def _take_turn(self, job: Job) -> bool:
        """Waits until the job is due. False if its thread should end instead."""
        with self._changed:
            while (left := self._due[job] - time.monotonic()) > 0:
                if self._is_idle and (self._is_stopping or min(self._due.values()) == math.inf):
                    self._threads.discard(job)
                    return False
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
            self._due[job] = math.inf
            self._soon.discard(job)
            self._running.add(job)
            self._hold_exit()
            return True

    def _hold_exit(self) -> None:
        """It takes a thread that is no daemon, because multiprocessing's children skip atexit."""
        if not self._is_idle:
            self._start(self._delay_exit, self._delay_exit, daemon=False)

    def _delay_exit(self) -> None:
        with self._changed:
            while threading.main_thread().is_alive() and not self.wait(0.1):
                pass
            if self.wait(limits.ALERT_EXIT_SECONDS):
                self._threads.discard(self._delay_exit)
                return
        # It stays listed, so that no later job delays the exit again.
        log.warning("guard402 has stopped waiting for alerts to be sent. See: guard402 alerts")
