"""What `wrap` and `check` do with the objects of httpx or httpx2."""

import sys
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

from guard402.clients.binding import HasBinding
from guard402.clients.http.facts import describe
from guard402.dialects.dialect import Reply
from guard402.io.body import read_body
from guard402.io.runtime import SYNC, run_sync
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.request import RequestFacts

if TYPE_CHECKING:
    from httpx import Response


def install(guard: HasBinding, client: Any, library: str) -> None:
    module = import_module(f"guard402.clients.httpx.for_{library}")
    is_sync = isinstance(client, sys.modules[library].Client)
    transport = module.GuardTransport if is_sync else module.AsyncGuardTransport
    if not hasattr(client, "_transport") or not isinstance(getattr(client, "_mounts", None), dict):
        raise InputError(
            "unsupported_client",
            "This client has no `_transport` and `_mounts`, so guard402 cannot wrap it.",
            "Pass transport=GuardTransport(guard) when you make it, or upgrade guard402.",
        )
    client._transport = transport(guard, client._transport)
    # Proxies are mounts. A mount of None falls back to `_transport`.
    client._mounts = {
        pattern: None if mounted is None else transport(guard, mounted)
        for pattern, mounted in client._mounts.items()
    }


def examine(response: "Response", library: str) -> tuple[RequestFacts, Reply]:
    """A 402 that is still streaming is read here, within the limits."""
    try:
        content = response.request.content
    except RuntimeError:  # A streamed body is gone by now.
        content = b""
    request = describe(response.request, [content])
    if response.status_code != 402:
        return request, Reply(response.status_code, response.headers)
    deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
    reading = read_body(sys.modules[library], SYNC, response, limits.CHALLENGE_BODY_BYTES, deadline)
    return request, Reply(402, response.headers, run_sync(reading))
