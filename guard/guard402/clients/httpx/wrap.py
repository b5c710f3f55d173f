"""Puts the guard into a client that is already made, so that its settings keep working."""

import sys
from importlib import import_module
from typing import Any, TypeVar

from guard402.clients.binding import HasBinding
from guard402.model.errors import InputError

C = TypeVar("C")


def wrap(guard: HasBinding, client: C) -> C:
    transport = _transport_class(client)
    parts: Any = client
    if not hasattr(parts, "_transport") or not isinstance(getattr(parts, "_mounts", None), dict):
        raise InputError(
            "unsupported_client",
            "This client has no `_transport` and `_mounts`, so guard402 cannot wrap it.",
            "Pass transport=GuardTransport(guard) when you make it, or upgrade guard402.",
        )
    parts._transport = transport(guard, parts._transport)
    # Proxies are mounts. A mount of None falls back to `_transport`.
    parts._mounts = {
        pattern: None if mounted is None else transport(guard, mounted)
        for pattern, mounted in parts._mounts.items()
    }
    return client


def _transport_class(client: object) -> Any:
    # httpx2 comes first, since it can alias itself as httpx.
    for name in ("httpx2", "httpx"):
        library = sys.modules.get(name)
        if library and isinstance(client, library.Client | library.AsyncClient):
            module = import_module(f"guard402.clients.httpx.for_{name}")
            is_sync = isinstance(client, library.Client)
            return module.GuardTransport if is_sync else module.AsyncGuardTransport
    raise InputError(
        "unsupported_client",
        f"wrap() takes a Client or AsyncClient of httpx or httpx2, not {type(client).__name__}.",
    )
