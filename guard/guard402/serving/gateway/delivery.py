"""Decides whether paid content was delivered, from what was written to the agent.

docs/reference/gateway.md has the table of cases.
"""

import anyio
import httpx

from guard402.clients.http.redirects import if_unfollowed
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending
from guard402.serving.gateway.hops import Hop, Hops
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.targets import Target


class Delivery:
    """One request's part in a purchase. For a free request it does nothing.

    Attributes:
        attempt: The attempt that the answer belongs to, if any.
        signed: The payments and sign-ins that were sent for it.
    """

    def __init__(self, incoming: Incoming, target: Target, agent: str | None, hops: Hops) -> None:
        self._incoming, self._target, self._agent, self._hops = incoming, target, agent, hops
        self.attempt: Attempt | None = None
        self.signed: list[str] = []
        self._is_decided = False
        self._this_hop = hops.take(agent, target.url, incoming.method)
        self._next_hop: Hop | None = None
        if self._this_hop:
            self.take_on(self._this_hop.attempt)
            self.signed += self._this_hop.signed

    def take_on(self, attempt: Attempt) -> None:
        incoming, self.attempt = self._incoming, attempt
        attempt.is_abandoned = lambda: incoming.is_cut_off

    def note_paywall(self) -> None:
        """If a hop is refused as a second payment, asking for it again is a new purchase."""
        self._this_hop = None

    async def note_head(self, response: httpx.Response) -> None:
        """Before any of the answer is written, since the agent may act on it at once."""
        status, location = response.status_code, response.headers.get("location")
        if self.attempt is None:
            return
        if status >= 400:
            self._note_failure()
            await self._end("failed")
        elif self.attempt.is_only_accepted:
            # This leaves the purchase open, and a poll must not find it owned.
            await self._end("delivered")
        elif (ending := if_unfollowed(self._target, status, location)) and (
            url := self._target.resolve(location)
        ):
            self._next_hop = Hop(self.attempt, self.signed, self._incoming.method, ending)
            self._hops.expect(self._agent, url, self._next_hop)

    async def note_written(self) -> None:
        """All of the content, or its closing event, was written before any hang-up."""
        was_decided, self._is_decided = self._is_decided, True
        if not (was_decided or self._next_hop):
            await self._end("delivered")

    async def note_error(self, error: BaseException) -> None:
        """A hang-up is a cancellation, and so is not held against the seller."""
        if self.attempt is None or self._is_decided:
            return
        if self._next_hop:
            if self._next_hop.unfollowed is None:
                return  # The agent has followed the redirect without reading its body.
            self._next_hop.unfollowed = None
        else:
            self._note_failure()
        with anyio.CancelScope(shield=True):
            await self.attempt.end_by(error)

    def _note_failure(self) -> None:
        self._is_decided = True
        if self._this_hop:  # The agent may try the target again, and get the content after all.
            self._hops.expect(self._agent, self._target.url, self._this_hop)

    async def _end(self, ending: Ending) -> None:
        if self.attempt:
            with anyio.CancelScope(shield=True):  # An agent may hang up once it has the content.
                await self.attempt.end(ending, is_final=True)
