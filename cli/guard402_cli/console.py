"""Runs the console in the foreground, for `console` and `demo --console`."""

import json
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from guard402.entry_points.commands import LiveGuard
from guard402_cli.output import show, tell


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM both leave the block, and are its normal end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


def serve_console(
    guard: LiveGuard, port: int, as_json: bool, each_second: Callable[[], None] = lambda: None
) -> None:
    """Prints the console's address, and serves until it is interrupted."""
    from guard402.entry_points.commands import open_console

    with open_console(guard, port) as console:
        if as_json:
            show(json.dumps({"console": console.url}))
        else:
            show(f"The console is at {console.url}")
            tell("Whoever has that address can approve payments. Ctrl-C stops it.")
        while True:
            time.sleep(1)
            each_second()
