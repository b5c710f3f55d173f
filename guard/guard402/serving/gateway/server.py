"""Opens a gateway: listens, keeps count of the connections, and stops cleanly."""

import resource
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace

import anyio
import h11
from anyio.abc import TaskGroup

from guard402.facade.reloading import LiveGuard
from guard402.io.destinations import Destinations
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.policy.settings import host_pattern
from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.dialing import Dialer
from guard402.serving.gateway.hops import Hops
from guard402.serving.gateway.incoming import log, refuse
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.refusal import Refusal
from guard402.serving.gateway.router import Connection
from guard402.serving.gateway.shared import Shared
from guard402.serving.gateway.streams import Peer, Socket
from guard402.serving.gateway.targets import Origin
from guard402.serving.gateway.tokens import Tokens
from guard402.serving.gateway.upstream import Pool

_FILES_PER_CONNECTION = 3  # the agent's socket, the seller's, and an idle one or a kept upload
_OTHER_FILES = 128
_TIDY_SECONDS = 1.0
_POLL_SECONDS = 0.02


@asynccontextmanager
async def open_gateway(
    guards: LiveGuard, authority: Authority, options: Options
) -> AsyncIterator[str]:
    """Serves on asyncio until the block ends, and yields its URL. Raises InputError.

    At the end, answers that are under way get `GATEWAY_STOP_SECONDS` to finish.
    """
    hops, tell = Hops(), options.on_refusal

    def on_refusal(refusal: Refusal) -> None:
        if refusal.status == 503:
            hops.note_unavailable()
        tell(refusal)

    tunnel = [_tunnelled_host(each) for each in options.tunnel]
    options = replace(options, tunnel=tunnel, on_refusal=on_refusal)
    with _listen(options) as listener, closing(Tokens(guards, options.admission)) as tokens:
        address, port = listener.getsockname()[:2]
        dialer = Dialer(Destinations(options.allow_private), {port, *options.own_ports})
        most = _room_for_connections()
        shared = Shared(options, authority, tokens, Pool(dialer, most // 2), hops)
        server, failure = _Server(shared, listener, most), None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(server.accept, tasks)
                tasks.start_soon(server.tidy)
                try:
                    yield f"http://{Origin('http', address, port).host_and_port}"
                except Exception as error:  # The group would wrap it in an ExceptionGroup.
                    failure = error
                await server.drain()
                tasks.cancel_scope.cancel()
        finally:
            shared.pool.close_expired(float("inf"))
            await shared.hops.interrupt_all()
    if failure is not None:
        raise failure


class _Server:
    def __init__(self, shared: Shared, listener: socket.socket, most: int) -> None:
        self._shared, self._listener, self._most = shared, listener, most
        self._connections: set[Connection] = set()
        self._accepting = anyio.CancelScope()

    async def accept(self, tasks: TaskGroup) -> None:
        with self._listener, self._accepting:
            while True:
                await anyio.wait_readable(self._listener)
                try:
                    agent = Socket(self._listener.accept()[0])
                except OSError:  # The agent has gone, or no file is left until another ends.
                    await anyio.sleep(_POLL_SECONDS)
                    continue
                if len(self._connections) < self._most:
                    self._connections.add(connection := Connection(self._shared, agent))
                    tasks.start_soon(self._serve, connection, agent)
                else:
                    tasks.start_soon(self._turn_away, agent)

    async def tidy(self) -> None:
        while True:
            await anyio.sleep(_TIDY_SECONDS)
            self._shared.pool.close_expired(time.monotonic())
            await self._shared.hops.end_expired()
            await self._shared.tokens.close_revoked()

    async def drain(self) -> None:
        await self._shared.hops.let_agents_follow()
        self._accepting.cancel()
        with anyio.move_on_after(limits.GATEWAY_STOP_SECONDS):
            while self._connections:
                for connection in self._connections:
                    connection.stop()
                await anyio.sleep(_POLL_SECONDS)

    async def _serve(self, connection: Connection, agent: Socket) -> None:
        try:
            await connection.serve()
        except Exception:  # One connection's fault must not stop the others.
            log.exception("The gateway failed on a connection.")
        finally:
            self._connections.discard(connection)
            agent.close()

    async def _turn_away(self, agent: Socket) -> None:
        message = f"The gateway has {self._most:,} connections, which is its limit."
        refusal = Refusal(503, "too_many_connections", message, "Close some, or try again later.")
        with closing(agent):
            self._shared.options.on_refusal(refusal)
            await refuse(Peer(h11.SERVER, agent, agent), refusal)
            await agent.linger()


def _listen(options: Options) -> socket.socket:
    host = options.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, options.port), family=family, backlog=4096)
    except (OSError, OverflowError, TypeError) as error:
        message = f"The gateway cannot listen on {host}, port {options.port}: {error}"
        raise InputError("cannot_listen", message, "Choose another --host or --port.") from None
    listener.setblocking(False)
    return listener


def _room_for_connections() -> int:
    """Raises the limit on open files, which is often 1,024, as far as is needed and allowed."""
    needed = _FILES_PER_CONNECTION * limits.GATEWAY_CONNECTIONS + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return (allowed - _OTHER_FILES) // _FILES_PER_CONNECTION


def _tunnelled_host(text: str) -> str:
    try:
        pattern = host_pattern(text.strip())
    except ValueError as error:
        raise InputError("bad_setting", f"--tunnel: {error}") from None
    if "/" in pattern:
        raise InputError("bad_setting", "--tunnel takes a host, since a tunnel shows no path.")
    return pattern
