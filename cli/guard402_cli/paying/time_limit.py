"""Ends `pay` after the time that `-m` gives it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class TimeUp(KeyboardInterrupt):
    """It stops a purchase as Ctrl-C does, so a repeat of the command is the same purchase."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    if seconds is None or not hasattr(signal, "setitimer"):  # On Windows, -m only limits silence.
        yield
        return
    signal.signal(signal.SIGALRM, _stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _stop(*_: object) -> None:
    raise TimeUp("The time that -m allows is up.")
