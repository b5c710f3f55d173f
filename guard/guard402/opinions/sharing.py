"""The opinions that a guard has got, or is getting, for its threads and tasks to share."""

import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from guard402.io.runtime import HttpRuntime
from guard402.opinions.verdicts import Opinion

CACHED_OPINIONS = 10_000

# Waiters poll, since one opinion may serve threads and tasks of several loops at once.
_POLL_SECONDS = 0.02


@dataclass(slots=True)
class _Slot:
    opinion: Opinion | None = None
    asking: bool = True


class SharedOpinions:
    """Lets parallel callers share one opinion, and keeps it until it expires."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: dict[str, _Slot] = {}

    async def get(
        self, key: str, ask: Callable[[], Awaitable[Opinion]], runtime: HttpRuntime, patience: float
    ) -> Opinion | None:
        """Returns the opinion for `key`, and calls `ask` only if nobody has it or is asking.

        Returns None if another caller is still asking after `patience` seconds.
        """
        deadline = time.monotonic() + patience
        while True:
            slot, ours = self._join(key)
            if ours:
                try:
                    slot.opinion = await ask()
                finally:
                    slot.asking = False  # If this caller was cancelled, a waiter takes over.
            while slot.asking:
                if time.monotonic() > deadline:
                    return None
                await runtime.sleep(_POLL_SECONDS)
            if slot.opinion is not None:
                return slot.opinion

    def _join(self, key: str) -> tuple[_Slot, bool]:
        with self._lock:
            if slot := self._current(key):
                return slot, False
            if len(self._slots) >= CACHED_OPINIONS:
                self._forget_some()
            self._slots.pop(key, None)  # so that the oldest stay first
            slot = self._slots[key] = _Slot()
            return slot, True

    def _current(self, key: str) -> _Slot | None:
        slot = self._slots.get(key)
        if slot is None or slot.asking:
            return slot
        return slot if slot.opinion and slot.opinion.expires_at > time.time() else None

    def _forget_some(self) -> None:
        answered = [key for key, slot in self._slots.items() if not slot.asking]
        for key in answered[: CACHED_OPINIONS // 2]:
            del self._slots[key]
