"""Proves that a payment never left, from httpx's `trace` extension.

The type of an error proves nothing. After an HTTP/2 GOAWAY, or under a transport that retries, a
seller may hold the signature although the last error is a ConnectError.
"""

import weakref
from typing import TYPE_CHECKING, Any

from guard402.io.runtime import ASYNC, HttpRuntime

if TYPE_CHECKING:
    from httpx import Request


class SendProof:
    def __init__(self, runtime: HttpRuntime, request: "Request", is_traced: bool) -> None:
        """`is_traced` is whether the transport is known to trace, even if it reports no step."""
        self._callers_trace = request.extensions.get("trace")
        self._method = request.method.encode()
        self._request = weakref.ref(request)
        self._is_plain = is_traced
        self._saw_a_step = self._began = self._is_closed = False
        request.extensions["trace"] = self._atrace if runtime is ASYNC else self._trace

    def never_sent(self) -> bool:
        """Once this is True, it stays so: a send that was left running is stopped."""
        self._is_closed = True
        # Instrumentation may have put its own trace in the place of ours, which then saw nothing.
        request = self._request()
        trace = request and request.extensions.get("trace")
        is_watching = self._saw_a_step or (self._is_plain and trace in (self._trace, self._atrace))
        return is_watching and not self._began

    def _trace(self, step: str, details: dict[str, Any]) -> Any:
        self._saw_a_step = True
        # The CONNECT to a proxy is traced too, and carries no payment.
        if step.endswith("send_request_headers.started") and self._is_ours(details):
            self._began = True
            if self._is_closed:
                raise RuntimeError("guard402 has given up this payment.")
        return self._callers_trace and self._callers_trace(step, details)

    async def _atrace(self, step: str, details: dict[str, Any]) -> None:
        await ASYNC.resolve(self._trace(step, details))

    def _is_ours(self, details: dict[str, Any]) -> bool:
        method = getattr(details.get("request"), "method", None)
        return method == self._method or method != b"CONNECT"
