"""Opens connections to sellers: only to addresses that were checked, and never to ourselves."""

import base64
import errno
import os
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import anyio
import h11
import httpcore
import httpx
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from guard402.facade.roster import TOKEN_PREFIX
from guard402.io.destinations import AddressRefused, Destinations
from guard402.io.http import tls_context
from guard402.io.pinning import connect_checked
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.request import DEFAULT_PORTS
from guard402.serving.gateway.streams import BROKEN, Headers, Peer, Socket
from guard402.serving.gateway.targets import Origin

_ANYWHERE = Destinations(allow_private=True)


class Proxy(NamedTuple):
    origin: Origin
    login: Headers


class Dialer:
    """Its methods raise AddressRefused, or httpx's errors of connection."""

    def __init__(self, destinations: Destinations, own_ports: Collection[int]) -> None:
        self.destinations, self._own_ports = destinations, own_ports
        self._settings = getproxies_environment()
        urls = {name: self._settings.get(name, self._settings.get("all")) for name in DEFAULT_PORTS}
        self._proxies = {scheme: _proxy_at(url) for scheme, url in urls.items() if url}
        self._tls = tls_context()

    def proxy_for(self, origin: Origin) -> Proxy | None:
        proxy = self._proxies.get(origin.scheme)
        names = (origin.host, origin.host_and_port)
        if proxy is None or any(proxy_bypass_environment(name, self._settings) for name in names):
            return None
        return proxy

    async def check(self, origin: Origin) -> None:
        """Refuses what `open` would refuse, and connects to nothing."""
        self.destinations.check_host(origin.host)
        seconds = limits.GATEWAY_CONNECT_SECONDS
        try:
            addresses = await ASYNC.call(self.destinations.addresses, origin.host, seconds)
        except (socket.gaierror, TimeoutError):
            # Behind a proxy, it may be that only the proxy can resolve outside names.
            if self.proxy_for(origin) and origin.port not in self._own_ports:
                return
            raise httpx.ConnectError("its name did not resolve") from None
        for address in addresses:
            self._refuse_own(address, origin.port)

    async def open(self, origin: Origin) -> Peer:
        """A connection for requests. For plain http it may be to the proxy itself."""
        proxy = self.proxy_for(origin)
        if proxy and origin.scheme == "http":
            await self.check(origin)
            return await self._secured(proxy.origin, await self._connect(proxy.origin, _ANYWHERE))
        return await self._secured(origin, await self.tunnel(origin))

    async def tunnel(self, origin: Origin) -> Peer:
        """A connection whose stream carries bytes to the origin, with no TLS of ours."""
        if (proxy := self.proxy_for(origin)) is None:
            self.destinations.check_host(origin.host)
            return await self._connect(origin, self.destinations)
        await self.check(origin)
        peer = await self._secured(proxy.origin, await self._connect(proxy.origin, _ANYWHERE))
        place = origin.host_and_port.encode()
        ask = h11.Request(method=b"CONNECT", target=place, headers=[(b"Host", place), *proxy.login])
        with _setting_up(peer):
            await peer.send(ask, h11.EndOfMessage())
            answer = await peer.next_event(None)
            if not 200 <= answer.status_code < 300:
                raise httpx.ProxyError(f"the gateway's proxy answered {answer.status_code}")
        return peer

    async def connect_tcp(self, address: str, port: int, seconds: float | None) -> Socket:
        """Dials one checked address, for `connect_checked`."""
        self._refuse_own(address, port)
        try:
            with anyio.fail_after(seconds):
                return await _dial(address, port)
        except TimeoutError:
            raise httpcore.ConnectTimeout from None
        except OSError as error:
            raise httpcore.ConnectError(error.strerror) from None

    async def _connect(self, origin: Origin, destinations: Destinations) -> Peer:
        seconds = limits.GATEWAY_CONNECT_SECONDS
        try:
            opened = await connect_checked(
                ASYNC, destinations, self, origin.host, origin.port, seconds
            )
        except httpcore.ConnectTimeout:
            raise httpx.ConnectTimeout(f"no connection was made in {seconds:g} s") from None
        except httpcore.ConnectError as error:
            raise httpx.ConnectError(str(error)) from None
        return Peer(h11.CLIENT, opened, opened)

    async def _secured(self, origin: Origin, peer: Peer) -> Peer:
        stream: ByteStream = peer.stream
        if origin.scheme == "https":
            with _setting_up(peer):
                stream = await TLSStream.wrap(
                    stream,
                    hostname=origin.host.rstrip("."),
                    ssl_context=self._tls,
                    standard_compatible=False,
                )
        return Peer(h11.CLIENT, peer.socket, stream)

    def _refuse_own(self, address: str, port: int) -> None:
        if port in self._own_ports and _is_this_machine(address):
            fix = "A request by prefix must not go through the proxy too. For curl: --noproxy '*'"
            raise AddressRefused("it is one of the gateway's own ports", fix)


@contextmanager
def _setting_up(peer: Peer) -> Iterator[None]:
    """Bounds a handshake, and closes the connection if that fails."""
    try:
        with anyio.fail_after(limits.GATEWAY_CONNECT_SECONDS):
            yield
    except BaseException as error:
        peer.socket.close()
        if isinstance(error, TimeoutError):
            raise httpx.ConnectTimeout("its handshake took too long") from None
        if isinstance(error, (*BROKEN, h11.RemoteProtocolError, UnicodeError)):
            if cause := getattr(error, "verify_message", None):
                raise httpx.ConnectError(f"its certificate is not trusted: {cause}") from None
            raise httpx.ConnectError("its handshake failed") from None
        raise


async def _dial(address: str, port: int) -> Socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        stream = Socket(connection)
        try:
            connection.connect((address, port))
        except BlockingIOError:
            await anyio.wait_writable(connection)
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
    except BaseException:
        connection.close()
        raise
    return stream


def _is_this_machine(address: str) -> bool:
    """Only an address of this machine can be bound, whichever interface has it."""
    parsed = ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if parsed.is_loopback or parsed.is_unspecified or parsed.is_link_local:
        return True
    try:
        with socket.socket(socket.AF_INET6 if parsed.version == 6 else socket.AF_INET) as trial:
            trial.bind((str(parsed), 0))
    except OSError as error:
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True


def _proxy_at(url: str) -> Proxy | None:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        origin = Origin(parts.scheme, parts.hostname or "", parts.port or 0)
        default_port = DEFAULT_PORTS[origin.scheme]
    except (ValueError, KeyError):
        message = "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http or https URL."
        raise InputError("bad_setting", message, "Mend or unset it for the gateway.") from None
    name, password = unquote(parts.username or ""), unquote(parts.password or "")
    if (password or name).startswith(TOKEN_PREFIX):
        return None  # It is a gateway, perhaps this very one, and was set for the agents.
    login = b"Basic " + base64.b64encode(f"{name}:{password}".encode())
    origin = Origin(origin.scheme, origin.host, origin.port or default_port)
    return Proxy(origin, [(b"Proxy-Authorization", login)] if name or password else [])
