"""httpx transports that connect only to the addresses that they checked.

The name is resolved once for each connection, and the socket is opened to that answer, so a
second answer cannot redirect it. The certificate is still checked against the name. No proxy is
used, since a proxy would resolve the name again by itself.
"""

import socket
import ssl
import time
from functools import partial
from typing import Any

import httpcore
import httpx

from guard402.io.destinations import Destinations
from guard402.io.http import tls_context
from guard402.io.runtime import ASYNC, SYNC, HttpRuntime, run_sync
from guard402.model import limits

_POOL: dict[str, Any] = {"max_connections": 100, "keepalive_expiry": 5.0}  # httpx's defaults
_WRITE_STEP = 16 * 1024


class Deadline:
    """A time on the monotonic clock, by which a whole exchange must end."""

    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds

    def cut(self, timeout: float | None, expired: type[Exception]) -> float:
        """Returns the shorter of `timeout` and the time left. Raises `expired` if none is left."""
        left = self.at - time.monotonic()
        if left <= 0:
            raise expired("the deadline has passed")
        return left if timeout is None else min(timeout, left)


class DeadlineStream(httpcore.NetworkStream):
    """A connection on which no read, write or handshake waits past the deadline."""

    def __init__(self, stream: httpcore.NetworkStream, deadline: Deadline) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._deadline.cut(timeout, httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for at in range(0, len(buffer), _WRITE_STEP):
            wait = self._deadline.cut(timeout, httpcore.WriteTimeout)
            self._stream.write(buffer[at : at + _WRITE_STEP], wait)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        try:
            wait = self._deadline.cut(timeout, httpcore.ConnectTimeout)
        except httpcore.ConnectTimeout:
            self.close()  # Nobody else holds the stream yet.
            raise
        secure = self._stream.start_tls(ssl_context, server_hostname, wait)
        return DeadlineStream(secure, self._deadline)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


class NameNotResolved(httpx.ConnectError):
    """The DNS look-up of the host failed."""


class PinnedTransport(httpx.HTTPTransport):
    """Raises AddressRefused for a forbidden destination. No request outlasts `deadline`."""

    def __init__(
        self,
        destinations: Destinations | None = None,
        *,
        deadline: Deadline | None = None,
        backend: httpcore.NetworkBackend | None = None,
    ) -> None:
        self._destinations = destinations or Destinations()
        pinned = _Backend(self._destinations, backend or httpcore.SyncBackend(), deadline)
        # httpx takes no network backend, so we skip its constructor, which only sets this pool.
        self._pool = httpcore.ConnectionPool(tls_context(), network_backend=pinned, **_POOL)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        self._destinations.check_url(str(request.url))
        return super().handle_request(request)


class AsyncPinnedTransport(httpx.AsyncHTTPTransport):
    """The async form of `PinnedTransport`, without a deadline."""

    def __init__(
        self,
        destinations: Destinations | None = None,
        *,
        backend: httpcore.AsyncNetworkBackend | None = None,
    ) -> None:
        self._destinations = destinations or Destinations()
        pinned = _AsyncBackend(self._destinations, backend or httpcore.AnyIOBackend())
        self._pool = httpcore.AsyncConnectionPool(tls_context(), network_backend=pinned, **_POOL)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self._destinations.check_url(str(request.url))
        return await super().handle_async_request(request)


class _Backend(httpcore.NetworkBackend):
    def __init__(
        self, destinations: Destinations, inner: httpcore.NetworkBackend, deadline: Deadline | None
    ) -> None:
        self._connect = partial(connect_checked, SYNC, destinations, inner)
        self._deadline = deadline

    def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.NetworkStream:
        if self._deadline:
            timeout = self._deadline.cut(timeout, httpcore.ConnectTimeout)
        stream: httpcore.NetworkStream = run_sync(self._connect(host, port, timeout))
        return DeadlineStream(stream, self._deadline) if self._deadline else stream


class _AsyncBackend(httpcore.AsyncNetworkBackend):
    def __init__(self, destinations: Destinations, inner: httpcore.AsyncNetworkBackend) -> None:
        self._connect = partial(connect_checked, ASYNC, destinations, inner)

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        stream: httpcore.AsyncNetworkStream = await self._connect(host, port, timeout)
        return stream


async def connect_checked(
    runtime: HttpRuntime,
    destinations: Destinations,
    backend: Any,
    host: str,
    port: int,
    timeout: float | None,
) -> Any:
    """Resolves once, and has `backend.connect_tcp` dial the checked addresses in turn."""
    deadline = None if timeout is None else Deadline(timeout)
    try:
        found = await runtime.call(destinations.addresses, host, timeout)
        addresses = found[: limits.ADDRESSES_TRIED]
    except socket.gaierror as error:
        raise NameNotResolved(f"{host} did not resolve: {error}") from None
    except TimeoutError:
        raise httpcore.ConnectTimeout(f"{host} did not resolve in time") from None
    while True:
        address = addresses.pop(0)
        left = deadline.cut(None, httpcore.ConnectTimeout) if deadline else None
        # A dead first address, often IPv6, must leave time for the next.
        wait = left / 2 if left and addresses else left
        try:
            return await runtime.resolve(backend.connect_tcp(address, port, wait))
        except (httpcore.ConnectError, httpcore.ConnectTimeout):
            if not addresses:
                raise
