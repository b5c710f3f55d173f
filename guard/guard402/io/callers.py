"""The thread or the task behind a call, and the work that outlives it."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import Task

_RETRY_PAUSE_SECONDS = 0.25


def current_task() -> "Task[Any] | None":
    """None under trio, whose tasks do not say whether they are cancelled."""
    asyncio = sys.modules.get("asyncio")
    with suppress(RuntimeError):
        return asyncio.current_task() if asyncio else None
    return None


class TaskWatch:
    """Follows one asyncio task. The task may hold the response, so it is held only weakly."""

    def __init__(self, task: "Task[Any]", on_cancelled: Callable[[], None] | None = None) -> None:
        self._task, self._on_cancelled = weakref.ref(task), on_cancelled
        self._requests, self._ended_cancelled = task.cancelling(), False
        if on_cancelled:
            task.add_done_callback(self._note_end)

    def follows(self, task: "Task[Any]") -> bool:
        return self._task() is task

    def carry_on(self) -> None:
        """The task is at work again, so any cancellation so far did not stop it."""
        if task := self._task():
            self._requests = task.cancelling()

    def is_cancelled(self) -> bool:
        task = self._task()
        if task is None:
            return self._ended_cancelled
        return task.cancelled() or task.cancelling() > self._requests

    def is_done(self) -> bool:
        task = self._task()
        return task is None or task.done()

    def stop(self) -> None:
        was_watching, self._on_cancelled = self._on_cancelled is not None, None
        task, running = self._task(), current_task()
        if task is None or task.done() or not was_watching:
            return
        if running and running.get_loop() is task.get_loop():
            task.remove_done_callback(self._note_end)
        else:  # The collector may drop a response on any thread.
            with suppress(RuntimeError):  # The loop is closed.
                task.get_loop().call_soon_threadsafe(task.remove_done_callback, self._note_end)

    def _note_end(self, task: "Task[Any]") -> None:
        self._ended_cancelled = self.is_cancelled()
        if self._ended_cancelled and self._on_cancelled:
            self._on_cancelled()


class _Background:
    """One thread, which tries each job again and again until it is done."""

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        # A finalizer may add a job at any point, even inside `add`, and this queue allows that.
        self._queue: SimpleQueue[Callable[[], bool]] = SimpleQueue()
        self._unfinished: dict[Callable[[], bool], None] = {}
        self._thread: threading.Thread | None = None

    def add(self, job: Callable[[], bool]) -> None:
        self._unfinished[job] = None
        self._queue.put(job)
        if self._thread is None and not sys.is_finalizing():
            self._thread = threading.Thread(target=self._run, name="guard402-outcomes", daemon=True)
            with suppress(RuntimeError):  # Python is shutting down.
                self._thread.start()

    def _run(self) -> None:
        while True:
            self._try(self._queue.get())

    def _try(self, job: Callable[[], bool]) -> None:
        is_done = True
        with suppress(Exception):  # One job's fault must not strand the others.
            is_done = job()
        if is_done:
            self._unfinished.pop(job, None)
        else:
            self._queue.put(job)
            time.sleep(_RETRY_PAUSE_SECONDS)

    def last_try(self) -> None:
        for job in list(self._unfinished):
            if not job():
                return  # The store is still down, and each further try would wait for it.


_background = _Background()
keep_trying = _background.add
atexit.register(_background.last_try)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.start_afresh)
