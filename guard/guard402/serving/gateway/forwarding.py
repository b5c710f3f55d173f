"""One admitted request: through the flow to the seller, and its answer back to the agent."""

from contextlib import suppress

import httpx

from guard402.alerts.telemetry.spans import under_remote_caller
from guard402.clients.exchange import guarded_call
from guard402.clients.http.paid import payment_of
from guard402.io.destinations import AddressRefused
from guard402.model import limits
from guard402.serving.gateway import headers
from guard402.serving.gateway.adapter import GatewayAdapter
from guard402.serving.gateway.admission import Call
from guard402.serving.gateway.delivery import Delivery
from guard402.serving.gateway.echoes import Echoes
from guard402.serving.gateway.refusal import bad_request, unreachable
from guard402.serving.gateway.relay import PaidRelay, relay_free
from guard402.serving.gateway.shared import Shared
from guard402.serving.gateway.streams import BROKEN, Peer, splice
from guard402.serving.gateway.targets import Target
from guard402.serving.gateway.uploads import BoundedUpload
from guard402.serving.gateway.upstream import Transport

_SMALL_BODY_BYTES = 64 * limits.KIB  # read first, and sent in one write with the headers


async def forward(shared: Shared, call: Call, target: Target) -> None:
    """Raises Refusal."""
    incoming = call.incoming
    shared.options.on_request(str(target.origin))
    is_small = incoming.length is not None and incoming.length <= _SMALL_BODY_BYTES
    content = b"".join([chunk async for chunk in incoming]) if is_small else b""
    request = _request(call, target, content)
    upload = None if is_small else BoundedUpload(incoming)
    transport = Transport(shared.pool, target, incoming.tasks)
    delivery = Delivery(incoming, target, call.binding.attribution.agent, shared.hops)
    try:
        adapter = GatewayAdapter(transport, request, upload, delivery)
        with under_remote_caller(incoming.header("traceparent")):
            response = await guarded_call(call, adapter)
        await _answer(shared, call, target, response, delivery)
    except BaseException as error:
        await delivery.note_error(error)
        if isinstance(error, AddressRefused | httpx.RequestError):
            raise unreachable(target.origin.authority, error) from None
        raise
    finally:
        await transport.aclose()
        if upload:
            upload.discard()


def _request(call: Call, target: Target, content: bytes) -> httpx.Request:
    if headers.holds_token(f"{call.incoming.method} {target.path}", call.token):
        message = "The URL holds the gateway's token, which must not reach a seller."
        raise bad_request(message, "Send it only in Guard402-Token.")
    return httpx.Request(
        call.incoming.method,
        target.url,
        headers=headers.for_seller(call.incoming, target, call.token),
        stream=httpx.ByteStream(content),  # Given a stream, httpx adds no header.
        extensions={"timeout": {"read": limits.GATEWAY_SILENCE_SECONDS}},
    )


async def _answer(
    shared: Shared, call: Call, target: Target, response: httpx.Response, delivery: Delivery
) -> None:
    incoming, echoes = call.incoming, Echoes(delivery.signed)
    passed = headers.for_agent(response, target)
    if delivery.signed:
        passed = [(echoes.masked(name), echoes.masked(value)) for name, value in passed]
        if paid := (delivery.attempt.purchase if delivery.attempt else payment_of(response)):
            passed.append((b"Guard402-Payment", paid.id.encode()))
    await delivery.note_head(response)
    if response.status_code == 101:
        await incoming.switch(passed)
        await delivery.note_written()
        await incoming.stop_watching()
        with shared.tokens.while_admitted(call.token):
            await _carry_websocket(incoming.peer, response.extensions["peer"], echoes)
    elif delivery.signed:
        await PaidRelay(incoming, response, echoes, delivery).run(passed)
    else:
        await relay_free(incoming, response, passed)


async def _carry_websocket(agent: Peer, seller: Peer, echoes: Echoes) -> None:
    with suppress(*BROKEN):
        await seller.stream.send(agent.unparsed)
        await agent.stream.send(echoes.feed(seller.unparsed))
        await splice(agent.stream, seller.stream, echoes.feed)
