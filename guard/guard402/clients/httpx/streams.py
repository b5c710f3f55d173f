"""Our byte streams, in the classes that httpx and httpx2 each insist on."""

from functools import cache
from typing import Any

from guard402.clients.http.streams import Relay, Source


def relay(library: Any, source: Source) -> Any:
    return _relay_class(library)(source)


@cache
def _relay_class(library: Any) -> type:
    # Each library asserts that a stream derives from its own base classes.
    return type("Relay", (Relay, library.SyncByteStream, library.AsyncByteStream), {})
