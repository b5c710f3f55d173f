"""Tracks when each service may next be called, in files that outlive a short process."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from guard402.model import limits
from guard402.model.digests import digest


class Pacing:
    """Spaces out calls to a service.

    Two processes that start at the same instant may both call, and the service then refuses one.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._turns: dict[str, float] = {}  # for when the folder cannot be written

    def take_turn(self, allowance: str, interval: float, patience: float) -> float:
        """Returns the seconds until the caller's turn, and reserves it if within `patience`."""
        with self._lock:
            now = time.time()
            wait = max(self._next(allowance, now) - now, 0)
            if interval and wait <= patience:
                self._set(allowance, now + wait + interval)
            return wait

    def pause(self, allowance: str, seconds: float) -> None:
        with self._lock:
            now = time.time()
            until = now + min(seconds, limits.SERVICE_PAUSE_SECONDS)
            self._set(allowance, max(self._next(allowance, now), until))

    def _next(self, allowance: str, now: float) -> float:
        turns = [self._turns.get(allowance, 0)]
        with suppress(OSError, ValueError):
            turns.append(float((self._folder / digest(allowance)).read_bytes()))
        # Ignore a time beyond the longest pause: it was written before the clock was set back.
        latest = now + limits.SERVICE_PAUSE_SECONDS
        return max((turn for turn in turns if turn <= latest), default=0)

    def _set(self, allowance: str, turn: float) -> None:
        self._turns[allowance] = turn
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / digest(allowance)).write_text(repr(turn), "ascii")
