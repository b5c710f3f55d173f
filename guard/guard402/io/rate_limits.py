"""Recognises an RPC node's rate limit, and sets the pace at which that node is asked."""

import re
import time
from contextlib import suppress
from typing import Any

from guard402.model import limits
from guard402.model.encoding import object_at

# Error codes cannot tell a rate limit from a query that is too wide: -32005 is used for both.
_TOO_FAST = re.compile(
    r"rate.?limit|too many (requests|calls)|throttl|throughput|capacity|quota|credits|slow down"
    r"|request (rate|limit|count)|(per |/ ?)(s|sec|second|min|minute)\b|\brps\b"
    r"|(try again|retry) (in|after)",
    re.IGNORECASE,
)
_TOO_WIDE = re.compile(r"\b(range|blocks|results)\b", re.IGNORECASE)
_MESSAGE_CHARACTERS = 1000

# When a node names no time, the pauses double from the first of these to the second.
SHORTEST_PAUSE_SECONDS, _LONGEST_GUESS_SECONDS = 0.5, 4.0
# Public nodes count calls over 10 s, so one that serves nothing for longer is not worth a wait.
HOPELESS_SECONDS = 11.0
_CAREFUL_SECONDS = 60.0  # how long after a pause the requests stay small and spaced
_GAP_SECONDS = 0.1
_SERVED_PER_BATCHED_CALL = 10


def is_rate_limit(error: Any) -> bool:
    """Whether a JSON-RPC error, or the text of an error page, says that we call too often."""
    if object_at(error).get("code") in (429, -32429):
        return True
    text = str(error)[:_MESSAGE_CHARACTERS]
    return bool(_TOO_FAST.search(text)) and not _TOO_WIDE.search(text)


def seconds_asked(retry_after: str, most: float | None = None) -> float:
    """Reads a Retry-After header, in seconds or as a date. Anything else gives 0."""
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
        if seconds > 0:
            return min(seconds, most or limits.RPC_PAUSE_SECONDS)
    return 0


class Pace:
    """How fast one node may be asked. Until it limits us, that is as fast as we like.

    Threads share it without a lock, which a fork could leave held. A race costs one early request.
    """

    def __init__(self) -> None:
        self._paused_until = self._careful_until = self._sent_at = float("-inf")
        self._served = 0  # calls, since the last pause
        self._paused_in_vain = self._last_pause = 0.0  # seconds, since a call was last served

    @property
    def pause_left(self) -> float:
        return max(self._paused_until - time.monotonic(), 0)

    @property
    def is_hopeless(self) -> bool:
        return self._paused_in_vain >= HOPELESS_SECONDS

    def batch_size(self, wanted: int) -> int:
        """Starts again from single calls after a pause, as a batch may be over the limit alone."""
        if time.monotonic() >= self._careful_until:
            return wanted
        return min(wanted, 1 + self._served // _SERVED_PER_BATCHED_CALL)

    def keep_gap(self) -> None:
        """Blocks briefly before a request, if the node has limited us of late."""
        now = time.monotonic()
        if now < self._careful_until:
            time.sleep(min(max(self._sent_at + _GAP_SECONDS - now, 0), _GAP_SECONDS))
        self._sent_at = time.monotonic()

    def note_served(self, calls: int) -> None:
        self._served += calls
        self._paused_in_vain = self._last_pause = 0

    def note_limited(self, asked: float) -> None:
        if not self.pause_left:  # Otherwise another thread has just met the same limit.
            self._paused_in_vain += self._last_pause
        guess = min(self._paused_in_vain + SHORTEST_PAUSE_SECONDS, _LONGEST_GUESS_SECONDS)
        self._last_pause = max(asked or guess, SHORTEST_PAUSE_SECONDS, self.pause_left)
        self._paused_until = time.monotonic() + self._last_pause
        self._careful_until = self._paused_until + _CAREFUL_SECONDS
        self._served = 0
