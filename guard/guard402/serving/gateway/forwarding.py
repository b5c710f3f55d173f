"""One admitted request: through the flow to the seller, and its answer back to the agent."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

import anyio
import httpx

from guard402.clients.exchange import guarded_call
from guard402.clients.http.paid import payment_of
from guard402.clients.http.redirects import if_unfollowed
from guard402.io.destinations import AddressRefused
from guard402.model import limits
from guard402.purchase.outcome import Ending
from guard402.serving.gateway import headers
from guard402.serving.gateway.adapter import GatewayAdapter
from guard402.serving.gateway.admission import Call
from guard402.serving.gateway.echoes import Echoes
from guard402.serving.gateway.hops import Hop, Hops
from guard402.serving.gateway.refusal import Refusal, bad_request
from guard402.serving.gateway.relay import PaidRelay, end, relay_free
from guard402.serving.gateway.streams import BROKEN, Headers, Peer, splice
from guard402.serving.gateway.targets import Origin, Target
from guard402.serving.gateway.upstream import Pool, Transport
from guard402.serving.notes import payment_note

_SMALL_BODY_BYTES = 64 * limits.KIB  # read first, and sent in one write with the headers


def unreachable(origin: Origin, error: AddressRefused | httpx.RequestError) -> Refusal:
    cost = payment_note(error) or ""
    if isinstance(error, AddressRefused):
        message = f"The gateway does not connect to {origin.authority}: {error.message}."
        return Refusal(403, error.code, message, f"{error.fix} {cost}".strip())
    message = f"The request to {origin.authority} failed: {error}."
    if isinstance(error, httpx.TimeoutException):
        return Refusal(504, "timeout", message, cost)
    return Refusal(502, "unreachable", message, cost)


class Forwarding:
    """`while_admitted` gives a block that is cancelled if the call's token is revoked."""

    _adapter: GatewayAdapter

    def __init__(
        self,
        call: Call,
        target: Target,
        pool: Pool,
        hops: Hops,
        while_admitted: Callable[[str], AbstractContextManager[object]],
    ) -> None:
        self._call, self._incoming, self._target = call, call.incoming, target
        self._pool, self._hops, self._while_admitted = pool, hops, while_admitted
        self._agent = call.binding.attribution.agent
        self._is_decided = False  # whether the attempt, if any, needs nothing more from this call

    @property
    def is_paying(self) -> bool:
        return hasattr(self, "_adapter") and bool(self._adapter.signed)

    async def run(self) -> None:
        incoming, target, request = self._incoming, self._target, await self._request()
        hop = self._hops.take(self._agent, target.url, incoming.method)
        transport = Transport(self._pool, target, incoming.tasks)
        adapter = self._adapter = GatewayAdapter(transport, request, hop)
        if hop:
            hop.attempt.is_abandoned = lambda: incoming.is_cut_off
        try:
            await self._exchange()
        except BaseException as error:
            if adapter.attempt and not self._is_decided:
                with anyio.CancelScope(shield=True):
                    await adapter.attempt.end_by(error)
            if isinstance(error, AddressRefused | httpx.RequestError):
                raise unreachable(target.origin, error) from None
            raise
        finally:
            if hop and not adapter.met_paywall and not self._took_hop:
                hop.unfollowed = None  # The agent may try the target again.
                self._hops.expect(self._agent, target.url, hop)

    _took_hop = False

    async def _request(self) -> httpx.Request:
        incoming, target, token = self._incoming, self._target, self._call.token
        if headers.holds_token(target.path, token):
            message = "The URL holds the gateway's token, which must not reach a seller."
            raise bad_request(message, "Send it only in Guard402-Token.")
        body: object = incoming
        if incoming.length is not None and incoming.length <= _SMALL_BODY_BYTES:
            body = httpx.ByteStream(b"".join([chunk async for chunk in incoming]))
        return httpx.Request(
            incoming.method,
            target.url,
            headers=headers.for_seller(incoming, target, token),
            stream=body,  # type: ignore[arg-type]
            extensions={"timeout": {"read": limits.GATEWAY_SILENCE_SECONDS}},
        )

    async def _exchange(self) -> None:
        adapter = self._adapter
        response = await guarded_call(self._call, adapter)
        try:
            passed = headers.for_agent(response, self._target)
            echoes = Echoes(adapter.signed)
            if adapter.signed:
                passed = [(name, echoes.masked(value)) for name, value in passed]
            if paid := adapter.attempt.purchase if adapter.attempt else payment_of(response):
                passed.append((b"Guard402-Payment", paid.id.encode()))
            if response.status_code == 101:
                await self._switch(response.extensions["peer"], passed, echoes)
            elif adapter.signed:
                await self._relay_paid(response, passed, echoes)
            else:
                await relay_free(self._incoming, response, passed)
        finally:
            await adapter.discard(response)

    async def _relay_paid(self, response: httpx.Response, passed: Headers, echoes: Echoes) -> None:
        attempt, incoming, status = self._adapter.attempt, self._incoming, response.status_code
        if attempt is None:
            await PaidRelay(incoming, response, echoes, None).run(passed)
            return
        attempt.is_abandoned = lambda: incoming.is_cut_off
        if status >= 400:
            await self._decide("failed")
        elif status == 202 and attempt.purchase.state == "exposed":
            # The purchase stays open either way, and a quick poll must not find it still owned.
            await end(attempt, "delivered")
        hop = self._expect_hop(response)
        relay = PaidRelay(incoming, response, echoes, None if hop or status >= 400 else attempt)
        try:
            await relay.run(passed)
        finally:
            self._is_decided |= relay.is_delivered
            self._took_hop = relay.is_delivered and status < 400
            if hop and not relay.is_delivered:
                # A client need not read a redirect's body before it follows.
                hop.unfollowed, self._is_decided = "interrupted", True

    def _expect_hop(self, response: httpx.Response) -> Hop | None:
        attempt, target = self._adapter.attempt, self._target
        location = response.headers.get("location")
        unfollowed = if_unfollowed(target, response.status_code, location)
        if not (attempt and unfollowed and (url := headers.located(target, location))):
            return None
        hop = Hop(attempt, self._adapter.signed, self._incoming.method, unfollowed)
        self._hops.expect(self._agent, url, hop)
        return hop

    async def _decide(self, ending: Ending) -> None:
        self._is_decided = True
        if self._adapter.attempt:
            await end(self._adapter.attempt, ending)

    async def _switch(self, seller: Peer, passed: Headers, echoes: Echoes) -> None:
        agent = self._incoming.peer
        await self._incoming.switch(passed)
        self._took_hop = True
        await self._decide("delivered")
        await self._incoming.stop_watching()
        with self._while_admitted(self._call.token), suppress(*BROKEN):
            await seller.stream.send(agent.unparsed)
            await agent.stream.send(echoes.feed(seller.unparsed))
            await splice(agent.stream, seller.stream, echoes.feed)
