"""How long one use of the store may wait. The clock starts when the work is queued."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from guard402.model import limits

T = TypeVar("T")


class Patience:
    def __init__(self, seconds: float | None = None) -> None:
        self._deadline = time.monotonic() + (seconds or limits.STORE_WAIT_SECONDS)

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def give_up(self) -> None:
        """Its caller was cancelled, so work that is still waiting for a lock should stop."""
        self._deadline = 0

    def run(self, work: Callable[[], T]) -> T:
        token = _current.set(self)
        try:
            return work()
        finally:
            _current.reset(token)


_current: ContextVar[Patience | None] = ContextVar("guard402_patience", default=None)


def current_patience() -> Patience:
    return _current.get() or Patience()
