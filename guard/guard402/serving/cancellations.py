"""Takes a delivery back when a client's cancellation crosses the result on its way.

A client throws away the result of a request that it has cancelled, and may then ask again.
"""

import time
from collections.abc import Hashable

from guard402.model import limits
from guard402.serving.fetch import AgentFetch


class JustDelivered:
    """The latest paid fetches, each under a name for its request. Only the event loop uses it."""

    def __init__(self) -> None:
        self._fetches: dict[Hashable, tuple[float, AgentFetch]] = {}  # oldest first

    def note(self, request: Hashable, fetch: AgentFetch) -> None:
        self._drop_old()
        self._fetches[request] = time.monotonic(), fetch

    def forget(self, request: Hashable) -> None:
        self._fetches.pop(request, None)

    async def take_back(self, request: Hashable) -> None:
        self._drop_old()
        if request in self._fetches:
            await self._fetches.pop(request)[1].undo_delivery()

    def _drop_old(self) -> None:
        # A cancellation that comes much later did not cross the result, which the client has had.
        edge = time.monotonic() - limits.TOOL_LATE_CANCEL_SECONDS
        while self._fetches and self._fetches[oldest := next(iter(self._fetches))][0] < edge:
            del self._fetches[oldest]
