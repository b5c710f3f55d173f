"""Keeps a call's total timeout in aiohttp's place, since aiohttp's own cannot be put off."""

import asyncio
import copy
from typing import Any

from aiohttp import ClientRequest, ClientResponse, ClientTimeout
from aiohttp.helpers import sentinel

# With no total at all, aiohttp would make no timer for us to fire.
_TEN_YEARS = 10 * 365 * 86_400


class Deadline:
    def __init__(self, timeout: Any, default: ClientTimeout) -> None:
        """`timeout` is a request's, in any form that aiohttp takes."""
        if not isinstance(timeout, ClientTimeout):
            timeout = default if timeout is sentinel else ClientTimeout(total=timeout)
        self._loop, self.sock_read = asyncio.get_running_loop(), timeout.sock_read
        self.for_aiohttp, self._when = timeout, None
        if timeout.total is not None and timeout.total > 0:
            self.for_aiohttp, self._when = copy.copy(timeout), self._loop.time() + timeout.total
            object.__setattr__(self.for_aiohttp, "total", _TEN_YEARS)  # It is frozen.
        self._timer: Any = None
        self._alarm: asyncio.TimerHandle | None = None

    def start(self, request: ClientRequest) -> None:
        """All hops of a call have one timer."""
        if self._timer is None:
            self._timer = request._timer
            self._set_alarm()

    def allow(self, seconds: float) -> None:
        """Leaves the call at least this long from now."""
        if self._when is not None and self._when < (later := self._loop.time() + seconds):
            self._when = later
            self._set_alarm()

    def check(self) -> None:
        """Raises TimeoutError if it has passed."""
        self._timer.assert_timeout()

    def stop_with(self, response: ClientResponse) -> None:
        """The total also covers the reading of the body."""
        if response.connection is None:
            self.stop()
        else:
            response.connection.add_callback(self.stop)

    def stop(self) -> None:
        if self._alarm:
            self._alarm.cancel()

    def _set_alarm(self) -> None:
        self.stop()
        if self._when is not None:
            self._alarm = self._loop.call_at(self._when, self._timer.timeout)
