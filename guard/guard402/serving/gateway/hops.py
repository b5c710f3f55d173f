"""Paid redirects that wait for their next hop, which the agent asks for in a request of its own."""

import time
from dataclasses import dataclass, field
from urllib.parse import unquote

import anyio
import httpx

from guard402.model import limits
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending
from guard402.serving.gateway.targets import Origin

_FOLLOW_SECONDS = 1.0  # A client that follows redirects has asked for the target by then.

_Key = tuple[str | None, Origin, str]  # the agent, and the target's origin and path


@dataclass(eq=False, slots=True)
class Hop:
    attempt: Attempt
    signed: list[str]
    method: str  # of the request that was redirected
    unfollowed: Ending | None  # how it ends if nobody asks; None once that is out of our hands
    since: float = field(default_factory=time.monotonic)

    def is_abandoned(self) -> bool | None:
        """Asked when the agent repeats its first request. None while it may yet follow."""
        if self.unfollowed == "delivered":
            return False  # The redirect was the content, so a repeat is another purchase.
        if time.monotonic() < self.since + _FOLLOW_SECONDS:
            return None
        self.unfollowed = None  # The repeat takes the purchase over, and decides how it ends.
        return True


class Hops:
    def __init__(self) -> None:
        self._waiting: dict[_Key, list[Hop]] = {}

    def expect(self, agent: str | None, url: httpx.URL, hop: Hop) -> None:
        hop.attempt.is_abandoned = hop.is_abandoned
        self._waiting.setdefault(_key(agent, url), []).append(hop)

    def take(self, agent: str | None, url: httpx.URL, method: str) -> Hop | None:
        hops = self._waiting.get(_key(agent, url), []) if self._waiting else []
        # A client follows at once or never, so the latest redirect comes first. One whose hop has
        # failed comes last, since its purchase may have been retried since.
        for hop in sorted(hops, key=lambda hop: (hop.unfollowed is None, -hop.since)):
            if method in ("GET", hop.method):
                hops.remove(hop)
                hop.unfollowed = None
                return hop
        return None

    async def note_no_tunnel(self, agent: str | None, origin: Origin) -> None:
        """An agent whose CONNECT fails cannot ask for its next hop, which has thus failed."""
        waiting = [
            hop
            for (whose, target, _), hops in self._waiting.items()
            if (whose, target.host_and_port) == (agent, origin.host_and_port)
            for hop in hops
            if hop.unfollowed
        ]
        if hop := max(waiting, key=lambda hop: hop.since, default=None):
            hop.unfollowed = None
            with anyio.CancelScope(shield=True):
                await hop.attempt.end("failed")

    def note_unavailable(self) -> None:
        """The gateway has turned a request away unread, and it may have been any recent hop."""
        recent = time.monotonic() - limits.STORE_WAIT_SECONDS - _FOLLOW_SECONDS
        for hop in self._all():
            if hop.unfollowed and hop.since > recent:
                hop.unfollowed = "interrupted"

    async def end_expired(self) -> None:
        await self._end_older(time.monotonic() - limits.GATEWAY_NEXT_HOP_SECONDS)

    async def let_agents_follow(self) -> None:
        """Before a stop. A redirect that is unfollowed after this was the content."""
        began = time.monotonic()
        if any(hop.unfollowed and hop.since > began - _FOLLOW_SECONDS for hop in self._all()):
            await anyio.sleep(_FOLLOW_SECONDS)
        await self._end_older(began)

    async def interrupt_all(self) -> None:
        """At a stop, after which no agent can follow."""
        for hop in self._all():
            hop.unfollowed = hop.unfollowed and "interrupted"
        await self._end_older(float("inf"))

    async def _end_older(self, moment: float) -> None:
        ended = [hop for hop in self._all() if hop.since <= moment]
        for key, hops in list(self._waiting.items()):
            hops[:] = [hop for hop in hops if hop.since > moment]
            if not hops:
                del self._waiting[key]
        with anyio.CancelScope(shield=True):
            for hop in ended:
                if hop.unfollowed:
                    await hop.attempt.end(hop.unfollowed, is_final=True)

    def _all(self) -> list[Hop]:
        return [hop for hops in self._waiting.values() for hop in hops]


def _key(agent: str | None, url: httpx.URL) -> _Key:
    """Clients differ in what they escape when they follow a `Location`."""
    return agent, Origin.of(url), unquote(url.raw_path.decode())
