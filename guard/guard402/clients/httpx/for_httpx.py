"""The transports for httpx."""

import httpx

from guard402.clients.httpx.transports import AsyncGuarded, SyncGuarded


class GuardTransport(SyncGuarded, httpx.BaseTransport):
    """What `wrap` installs in an `httpx.Client`."""

    _library = httpx
    _default_inner = httpx.HTTPTransport


class AsyncGuardTransport(AsyncGuarded, httpx.AsyncBaseTransport):
    """What `wrap` installs in an `httpx.AsyncClient`."""

    _library = httpx
    _default_inner = httpx.AsyncHTTPTransport
