"""Reads the requests on one connection, and sends each its way: prefix, proxy, tunnel or ours."""

from contextlib import suppress
from ipaddress import ip_address

import anyio
import h11

from guard402.serving.gateway.admission import direct_token, proxy_token
from guard402.serving.gateway.forwarding import forward
from guard402.serving.gateway.incoming import Incoming, read_head, refuse
from guard402.serving.gateway.refusal import Refusal, bad_request
from guard402.serving.gateway.shared import Shared
from guard402.serving.gateway.streams import BROKEN, Peer, Socket
from guard402.serving.gateway.targets import (
    Origin,
    absolute_target,
    is_url,
    tunnelled_target,
)
from guard402.serving.gateway.tunnels import Intercepted, open_tunnel


class Connection:
    """One connection from an agent."""

    def __init__(self, shared: Shared, socket: Socket) -> None:
        self._shared, self._options, self._socket = shared, shared.options, socket
        self._peer = Peer(h11.SERVER, socket, socket)
        self._tunnel: Intercepted | None = None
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
        shared, tunnel = self._shared, self._tunnel
        if tunnel:
            async with shared.tokens.admit(incoming, tunnel.token, as_proxy=True) as call:
                if incoming.method == "CONNECT":
                    raise bad_request("A tunnel cannot hold another.")
                target = tunnelled_target(tunnel.origin, incoming.target, incoming.header("host"))
                await forward(shared, call, target)
        elif incoming.method == "CONNECT":
            self._tunnel = await open_tunnel(shared, incoming)
            if self._tunnel:
                self._peer = self._tunnel.peer
        elif incoming.target.startswith("/"):
            await self._route_direct(incoming)
        else:
            async with shared.tokens.admit(incoming, proxy_token(incoming), as_proxy=True) as call:
                await forward(shared, call, absolute_target(incoming.target))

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
                await forward(self._shared, call, absolute_target(incoming.target[1:], prefix))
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
