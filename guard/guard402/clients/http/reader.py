"""Follows the thread or the task that reads a paid answer, to tell when it has left."""

import threading
from collections.abc import Callable
from contextlib import suppress

from guard402.io.callers import TaskWatch, current_task
from guard402.io.runtime import ASYNC, HttpRuntime

# A client asks for a redirect's target at once, unless a hook or its limit on redirects stops it.
_NEXT_HOP_SECONDS = 1.0


class Reader:
    """Who has the response. The attempt holds this, so it must not hold the response."""

    def __init__(self, runtime: HttpRuntime, on_abandoned: Callable[[], None]) -> None:
        self._has_tasks, self._on_abandoned = runtime is ASYNC, on_abandoned
        self._watches: list[TaskWatch] = []  # the task that asked, then any other that reads
        self._left = False
        self._hop_timer: threading.Timer | None = None
        self._follower: object = None  # the thread or task that is to ask for the next hop
        self.note_read()

    def note_read(self) -> None:
        self._left = False
        task = current_task() if self._has_tasks else None
        if task is None:
            return
        if self._watches and self._watches[-1].follows(task):
            self._watches[-1].carry_on()
            return
        for watch in self._watches[1:]:
            watch.stop()
        self._watches[1:] = [TaskWatch(task, self._note_cancellation)]

    def is_cancelled(self) -> bool:
        # `wait_for` may read each chunk in a task of its own, for the task that asked.
        for watch in reversed(self._watches):
            self._left = self._left or watch.is_cancelled()
            if not watch.is_done():
                break
        return self._left

    def expect_next_hop(self) -> None:
        """Nothing tells us if the client gives up instead, so a timer frees the purchase."""
        self._follower = _thread_or_task()
        if self._hop_timer is None:
            self._hop_timer = timer = threading.Timer(_NEXT_HOP_SECONDS, self._on_abandoned)
            timer.daemon = True
            with suppress(RuntimeError):  # Python is shutting down.
                timer.start()

    def is_abandoned(self) -> bool | None:
        """None while another thread or task may be about to ask for the next hop."""
        if self.is_cancelled():
            return True
        if self._hop_timer is None:
            return False
        is_done = bool(self._watches) and self._watches[-1].is_done()
        return is_done or self._follower == _thread_or_task() or None

    def stop(self) -> None:
        timer, self._hop_timer = self._hop_timer, None
        if timer:
            timer.cancel()
        for watch in self._watches:
            watch.stop()

    def _note_cancellation(self) -> None:
        if self.is_cancelled():
            self._on_abandoned()


def _thread_or_task() -> object:
    return threading.get_ident(), id(current_task())
