"""The transports for httpx2."""

import httpx2

from guard402.clients.httpx.transports import AsyncGuarded, SyncGuarded


class GuardTransport(SyncGuarded, httpx2.BaseTransport):
    """What `wrap` installs in an `httpx2.Client`."""

    _library = httpx2
    _default_inner = httpx2.HTTPTransport


class AsyncGuardTransport(AsyncGuarded, httpx2.AsyncBaseTransport):
    """What `wrap` installs in an `httpx2.AsyncClient`."""

    _library = httpx2
    _default_inner = httpx2.AsyncHTTPTransport
