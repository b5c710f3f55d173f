"""Reads the requests on one connection, and sends each its way: prefix, proxy, tunnel or ours."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address

import anyio
import h11
import httpx
from anyio.streams.tls import TLSStream

from guard402.io.destinations import AddressRefused
from guard402.model import limits
from guard402.model.request import describe_request
from guard402.policy.settings import matches
from guard402.serving.gateway.admission import Call, direct_token, proxy_token
from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.forwarding import Forwarding, unreachable
from guard402.serving.gateway.hops import Hops
from guard402.serving.gateway.incoming import Incoming, read_head, refuse
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.refusal import Refusal, bad_request
from guard402.serving.gateway.streams import BROKEN, Peer, Socket, splice
from guard402.serving.gateway.targets import (
    Origin,
    Target,
    absolute_target,
    is_url,
    tunnelled_target,
)
from guard402.serving.gateway.tokens import Tokens
from guard402.serving.gateway.upstream import Pool

_TLS_HANDSHAKE = b"\x16"
_HTTP_METHOD = re.compile(rb"[A-Z]+( |$)")


@dataclass(frozen=True, slots=True)
class Shared:
    """What all of a gateway's connections use."""

    options: Options
    authority: Authority
    tokens: Tokens
    pool: Pool
    hops: Hops


@dataclass(frozen=True, slots=True)
class _Tunnel:
    origin: Origin
    token: str


class Connection:
    """One connection from an agent."""

    def __init__(self, shared: Shared, socket: Socket) -> None:
        self._shared, self._options, self._socket = shared, shared.options, socket
        self._peer = Peer(h11.SERVER, socket, socket)
        self._tunnel: _Tunnel | None = None  # once a CONNECT is intercepted
        self._scope = anyio.CancelScope()
        self._is_answering = self._is_stopping = False

    async def serve(self) -> None:
        with self._scope, suppress(*BROKEN):
            while await self._serve_request() and not self._is_stopping:
                pass
            await self._socket.linger()

    def stop(self) -> None:
        """Closes it now if it is idle or only carries bytes, or else after the present answer."""
        self._is_stopping = True
        if not self._is_answering or self._peer.http.our_state is h11.SWITCHED_PROTOCOL:
            self._scope.cancel()

    async def _serve_request(self) -> bool:
        """Returns whether another may follow."""
        peer, head = self._peer, None
        try:
            if (head := await read_head(peer)) is None:
                return False
            self._is_answering = True
            refusal = await Incoming(peer, head).handle(self._route)
        except Refusal as unreadable:
            refusal = unreadable
        finally:
            self._is_answering = False
        if refusal is not None:
            self._options.on_refusal(refusal)
            await refuse(peer, refusal, has_body=head is None or head.method != b"HEAD")
            return False
        return self._peer is not peer or peer.start_next_request()

    async def _route(self, incoming: Incoming) -> None:
        admit = partial(self._shared.tokens.admit, incoming)
        if tunnel := self._tunnel:
            async with admit(tunnel.token, as_proxy=True) as call:
                if incoming.method == "CONNECT":
                    raise bad_request("A tunnel cannot hold another.")
                host = incoming.header("host")
                await self._forward(call, tunnelled_target(tunnel.origin, incoming.target, host))
        elif incoming.method == "CONNECT":
            async with admit(proxy_token(incoming), as_proxy=True) as call:
                origin = Origin.parse("https", incoming.target)
                may_pay = self._may_pay(call, origin)
            await self._connect(incoming, _Tunnel(origin, call.token), may_pay)
        elif incoming.target.startswith("/"):
            await self._route_direct(incoming)
        else:
            async with admit(proxy_token(incoming), as_proxy=True) as call:
                await self._forward(call, absolute_target(incoming.target))

    async def _route_direct(self, incoming: Incoming) -> None:
        """For a request to the gateway itself, which a web page could make too."""
        prefix, path = self._own_url(incoming), incoming.target.partition("?")[0]
        if incoming.header("origin") is not None:
            message = "The request has an Origin header, so it may come from a web page."
            raise Refusal(403, "origin_refused", message, "Leave it out, or use the proxy.")
        if path == "/health" and incoming.method in ("GET", "HEAD"):
            await incoming.answer_json(200, {"status": "ok"})
            return
        token = direct_token(incoming)
        async with self._shared.tokens.admit(incoming, token, as_proxy=False) as call:
            if is_url(incoming.target[1:]):
                await self._forward(call, absolute_target(incoming.target[1:], prefix))
            elif route := self._options.routes.get(path.rstrip("/")):
                await route(call, self._shared.pool)
            else:
                fix = (
                    f"Put the seller's whole URL after it: {prefix}/https://api.example.com/search"
                )
                raise Refusal(404, "no_route", "The gateway has no such route.", fix)

    def _own_url(self, incoming: Incoming) -> str:
        """A page whose name was rebound to this address still sends that name as `Host`."""
        named = Origin.parse("http", incoming.header("host") or "localhost")
        names = ("localhost", self._options.host, *self._options.names)
        if named.host.rstrip(".") not in map(str.lower, names):
            try:
                ip_address(named.host)
            except ValueError:
                fix = "Use its address, or start it with --name for that name."
                raise Refusal(403, "wrong_host", "The Host is not this gateway's.", fix) from None
        return str(named)

    async def _forward(self, call: Call, target: Target) -> None:
        shared = self._shared
        self._options.on_request(str(target.origin))
        await Forwarding(call, target, shared.pool, shared.hops, shared.tokens.while_admitted).run()

    def _may_pay(self, call: Call, origin: Origin) -> bool:
        """Whether any path of this host could be paid. If none could, its traffic stays unread."""
        try:
            request, policy = describe_request("GET", str(origin)), call.guard.policy
        except ValueError:
            raise bad_request("The request's host cannot be read.") from None
        barred = (*self._options.tunnel, *(each for each in policy.deny_hosts if "/" not in each))
        return not any(matches(pattern, request) for pattern in barred) and all(
            allowed is None or any(matches(each.partition("/")[0], request) for each in allowed)
            for allowed in (policy.allow_hosts, call.admitted.allow_hosts)
        )

    async def _connect(self, incoming: Incoming, tunnel: _Tunnel, may_pay: bool) -> None:
        dialer, seller = self._shared.pool.dialer, None
        try:
            if may_pay:
                await dialer.check(tunnel.origin)
            else:
                seller = await dialer.tunnel(tunnel.origin)
            await incoming.switch([])
            self._socket.put_back(self._peer.unparsed)
            with self._shared.tokens.while_admitted(tunnel.token), suppress(*BROKEN):
                if seller is None and await self._intercept(tunnel):
                    return
                seller = seller or await dialer.tunnel(tunnel.origin)
                self._options.on_request(str(tunnel.origin))
                await self._socket.send(seller.unparsed)
                await splice(self._socket, seller.stream)
        except (AddressRefused, httpx.RequestError) as error:
            raise unreachable(tunnel.origin, error) from None
        finally:
            if seller is not None:
                seller.socket.close()

    async def _intercept(self, tunnel: _Tunnel) -> bool:
        """Takes the seller's place in the tunnel. False if it carries neither TLS nor HTTP."""
        socket, origin = self._socket, tunnel.origin
        with anyio.fail_after(limits.GATEWAY_IDLE_SECONDS):
            socket.put_back(first := await socket.receive())
        if first.startswith(_TLS_HANDSHAKE):
            context = self._shared.authority.context_for(origin.host)
            with anyio.fail_after(limits.GATEWAY_HEAD_SECONDS):
                stream = await TLSStream.wrap(
                    socket, server_side=True, ssl_context=context, standard_compatible=False
                )
            self._peer, self._tunnel = Peer(h11.SERVER, socket, stream), tunnel
        elif _HTTP_METHOD.match(first):  # Node's fetch tunnels plain http too.
            plain = Origin("http", origin.host, origin.port)
            self._peer, self._tunnel = (
                Peer(h11.SERVER, socket, socket),
                _Tunnel(plain, tunnel.token),
            )
        return self._tunnel is not None
