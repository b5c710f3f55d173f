"""Finds the adapter for a client or a response. It imports no library that the user has not."""

import re
import sys
from importlib import import_module
from types import ModuleType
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
# `wrap` works without the extras, so it may meet a release that they would have upgraded.
OLDEST_RELEASES = {"requests": ("urllib3", "2.2.3"), "aiohttp": ("aiohttp", "3.12.15")}


def wrap(guard: HasBinding, client: C) -> C:
    """Puts the guard into a client that is already made, so that its settings keep working."""
    for name, (_, clients, _) in _LIBRARIES.items():
        if _is_one_of(client, name, *clients):
            _module_for(name).install(guard, client, name)
            return client
    raise InputError(
        "unsupported_client",
        "wrap() takes a Client or AsyncClient of httpx or httpx2, a requests.Session or an "
        f"aiohttp.ClientSession, not {type(client).__name__}.",
    )


def preview(binding: Binding, response: Any) -> Decision:
    """The decision on a response that the caller already has."""
    for name, (_, _, response_class) in _LIBRARIES.items():
        if _is_one_of(response, name, response_class):
            return decide_on(binding, *_module_for(name).examine(response, name))
    raise InputError(
        "unsupported_client",
        "check() takes a response of httpx, httpx2, requests or aiohttp, "
        f"not {type(response).__name__}.",
    )


def _module_for(name: str) -> ModuleType:
    if name in OLDEST_RELEASES:
        package, oldest = OLDEST_RELEASES[name]
        if _release(found := sys.modules[package].__version__) < _release(oldest):
            raise InputError(
                "unsupported_client",
                f"{package} {found} is too old for guard402, which needs {oldest} or newer.",
                f'Upgrade it: pip install "guard402[{name}]"',
            )
    return import_module(f"guard402.clients.{_LIBRARIES[name][0]}")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _is_one_of(value: object, name: str, *classes: str) -> bool:
    library = sys.modules.get(name)
    return library is not None and any(isinstance(value, getattr(library, c)) for c in classes)
