"""Finds the adapter for a client or a response. It imports no library that the user has not."""

import sys
from importlib import import_module
from typing import Any, TypeVar

from guard402.clients.binding import Binding, HasBinding
from guard402.clients.http.preview import decide_on
from guard402.model.errors import InputError
from guard402.purchase.decision import Decision

C = TypeVar("C")

# For each library: our module with its `install` and `examine`, its clients, and its response.
# httpx2 comes first, since it can alias itself as httpx.
_LIBRARIES = {
    "httpx2": ("httpx.install", ("Client", "AsyncClient"), "Response"),
    "httpx": ("httpx.install", ("Client", "AsyncClient"), "Response"),
    "requests": ("requests.install", ("Session",), "Response"),
    "aiohttp": ("aiohttp.install", ("ClientSession",), "ClientResponse"),
}


def wrap(guard: HasBinding, client: C) -> C:
    """Puts the guard into a client that is already made, so that its settings keep working."""
    for name, (module, clients, _) in _LIBRARIES.items():
        if _is_one_of(client, name, *clients):
            import_module(f"guard402.clients.{module}").install(guard, client, name)
            return client
    raise InputError(
        "unsupported_client",
        "wrap() takes a Client or AsyncClient of httpx or httpx2, a requests.Session or an "
        f"aiohttp.ClientSession, not {type(client).__name__}.",
    )


def preview(binding: Binding, response: Any) -> Decision:
    """The decision on a response that the caller already has."""
    for name, (module, _, response_class) in _LIBRARIES.items():
        if _is_one_of(response, name, response_class):
            examine = import_module(f"guard402.clients.{module}").examine
            return decide_on(binding, *examine(response, name))
    raise InputError(
        "unsupported_client",
        "check() takes a response of httpx, httpx2, requests or aiohttp, "
        f"not {type(response).__name__}.",
    )


def _is_one_of(value: object, name: str, *classes: str) -> bool:
    library = sys.modules.get(name)
    return library is not None and any(isinstance(value, getattr(library, c)) for c in classes)
