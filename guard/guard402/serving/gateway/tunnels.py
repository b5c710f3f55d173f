"""CONNECT: a tunnel that is decrypted if its host may be paid, and otherwise only carried."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio
import h11
import httpx
from anyio.streams.tls import TLSStream

from guard402.io.destinations import AddressRefused
from guard402.model import limits
from guard402.model.request import describe_request
from guard402.policy.settings import matches
from guard402.serving.gateway.admission import Call, proxy_token
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.refusal import Refusal, bad_request, unreachable
from guard402.serving.gateway.shared import Shared
from guard402.serving.gateway.streams import BROKEN, Peer, Socket, splice
from guard402.serving.gateway.targets import Origin

_TLS_HANDSHAKE = b"\x16"
_HTTP_METHOD = re.compile(rb"[A-Z]+( |$)")
# The ALPN extension of a client that offers no HTTP/1.1, as gRPC's new and old clients send it.
_ONLY_HTTP_2 = (b"\0\x10\0\x05\0\x03\x02h2", b"\0\x10\0\x0e\0\x0c\x08grpc-exp\x02h2")


@dataclass(frozen=True, slots=True)
class Intercepted:
    """A tunnel in which the gateway has taken the seller's place."""

    peer: Peer
    origin: Origin
    token: str  # of its CONNECT, which is looked up again for each request


async def open_tunnel(shared: Shared, incoming: Incoming) -> Intercepted | None:
    """Gives None once a tunnel that it does not read has ended. Raises Refusal."""
    async with shared.tokens.admit(incoming, proxy_token(incoming), as_proxy=True) as call:
        origin = Origin.parse("https", incoming.target)
        may_pay = _may_pay(shared, call, origin)
    dialer, socket, seller = shared.pool.dialer, incoming.peer.socket, None
    try:
        if may_pay:
            await dialer.check(origin)
        else:
            seller = await dialer.tunnel(origin)
        await incoming.switch([])
        socket.put_back(incoming.peer.unparsed)
        with shared.tokens.while_admitted(call.token), suppress(*BROKEN):
            if may_pay and (tunnel := await _intercept(shared, socket, origin, call.token)):
                return tunnel
            seller = seller or await dialer.tunnel(origin)
            shared.options.on_request(str(origin))
            await socket.send(seller.unparsed)
            await splice(socket, seller.stream)
    except (AddressRefused, httpx.RequestError) as error:
        await shared.hops.note_no_tunnel(call.binding.attribution.agent, origin)
        raise unreachable(origin.authority, error) from None
    finally:
        if seller is not None:
            seller.socket.close()
    return None


def _may_pay(shared: Shared, call: Call, origin: Origin) -> bool:
    """Whether any path of this host could be paid."""
    try:
        request, policy = describe_request("GET", str(origin)), call.guard.policy
    except ValueError:
        raise bad_request("The request's host cannot be read.") from None
    barred = (*shared.options.tunnel, *(each for each in policy.deny_hosts if "/" not in each))
    return not any(matches(pattern, request) for pattern in barred) and all(
        allowed is None or any(matches(each.partition("/")[0], request) for each in allowed)
        # The CA's list is the one from the start, which a changed config may have outgrown.
        for allowed in (
            policy.allow_hosts,
            call.admitted.allow_hosts,
            shared.authority.permitted_hosts,
        )
    )


async def _intercept(
    shared: Shared, socket: Socket, origin: Origin, token: str
) -> Intercepted | None:
    """None if the agent speaks something other than HTTP/1.1, with or without TLS."""
    with anyio.fail_after(limits.GATEWAY_IDLE_SECONDS):
        socket.put_back(first := await socket.receive())
    if _HTTP_METHOD.match(first):  # Node's fetch tunnels plain http too.
        return Intercepted(Peer(h11.SERVER, socket, socket), replace(origin, scheme="http"), token)
    if not first.startswith(_TLS_HANDSHAKE) or any(each in first for each in _ONLY_HTTP_2):
        return None
    context = shared.authority.context_for(origin.host)
    try:
        with anyio.fail_after(limits.GATEWAY_HEAD_SECONDS):
            stream = await TLSStream.wrap(
                socket, server_side=True, ssl_context=context, standard_compatible=False
            )
    except BROKEN:  # Node gives no reason, and only hangs up.
        shared.options.on_refusal(_untrusted(origin))
        raise
    return Intercepted(Peer(h11.SERVER, socket, stream), origin, token)


def _untrusted(origin: Origin) -> Refusal:
    """Only the operator can be told, since the agent has no connection to hear it on."""
    message = f"The program broke off TLS for {origin.authority}, and may not trust the gateway."
    fix = f"Have it trust $SSL_CERT_FILE, or leave that host unpaid with --tunnel {origin.host}"
    return Refusal(400, "untrusted_ca", message, fix)
