"""The MCP tools for one request to the gateway: its agent's, over the gateway's connections."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import anyio
import httpx
from anyio import from_thread
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER

from guard402.io.destinations import AddressRefused
from guard402.io.pinning import Deadline
from guard402.model.json_form import Json
from guard402.sellers.prober import Prober
from guard402.serving.cancellations import JustDelivered
from guard402.serving.content import KeptAnswers
from guard402.serving.gateway.admission import Call, credential_in
from guard402.serving.gateway.headers import holds_token
from guard402.serving.gateway.targets import absolute_target
from guard402.serving.gateway.upstream import Pool, Transport
from guard402.serving.tools import AgentTools

T = TypeVar("T")

RequestName = tuple[str | None, str | None, str]  # the agent, its session and the JSON-RPC id


def request_name(call: Call, request_id: object) -> RequestName:
    return call._own_agent, call.incoming.header(MCP_SESSION_ID_HEADER), str(request_id)


class GatewayTools(AgentTools):
    """What `fetch` buys is delivered when `unwritten` is closed without an error."""

    def __init__(
        self,
        call: Call,
        pool: Pool,
        kept: KeptAnswers,
        just_delivered: JustDelivered,
        unwritten: AsyncExitStack,
    ) -> None:
        guard, run = call.guard, call.incoming.header("guard402-run")
        private = pool.dialer.destinations.allow_private
        super().__init__(
            guard,
            agent=call._own_agent,
            run=run,
            allow_private=private,
            store=guard._store.location,
        )
        self._kept, self._just_delivered, self._unwritten = kept, just_delivered, unwritten
        self._call, self._wire = call, _Wire(call, pool)

    async def fetch(self, *arguments: Any, request_id: object = None) -> Json:
        fetching = self.fetching(*arguments, request_id=request_id)
        return await self._unwritten.enter_async_context(fetching)

    def _request_name(self, request_id: object) -> RequestName:
        return request_name(self._call, request_id)

    def _transport(self) -> httpx.AsyncBaseTransport:
        return self._wire

    def _prober(self) -> Prober:
        return replace(super()._prober(), transport=partial(_ProbeWire, self._wire))


class _Wire(httpx.AsyncBaseTransport):
    """Sends as the gateway does: through any upstream proxy, and never to its own ports."""

    def __init__(self, call: Call, pool: Pool) -> None:
        self._call, self._pool = call, pool

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, values = str(request.url), list(request.headers.values())
        self._pool.dialer.destinations.check_url(url)
        parts = [url, *request.headers, *values, *map(credential_in, values)]
        if holds_token(" ".join(parts), self._call.token):
            raise AddressRefused("the request holds the gateway's token", "Take it out.")
        transport = Transport(self._pool, absolute_target(url), self._call.incoming.tasks)
        return await transport.handle_async_request(request)


class _ProbeWire(httpx.BaseTransport):
    """A probe runs on a thread, and the gateway's connections belong to the event loop."""

    def __init__(self, wire: _Wire, deadline: Deadline) -> None:
        self._wire, self._deadline = wire, deadline

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions["timeout"] = {"read": None}  # The deadline bounds every wait.
        response = self.wait_for(partial(self._wire.handle_async_request, request))
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _ProbedBody(self, response.stream)
        return response

    def wait_for(self, work: Callable[[], Awaitable[T]]) -> T:
        async def in_time() -> T:
            # Like any probe, it runs to its end though its caller has left.
            with anyio.move_on_after(self._deadline.at - time.monotonic(), shield=True):
                return await work()
            raise httpx.ReadTimeout("the deadline has passed")

        return from_thread.run(in_time)


class _ProbedBody(httpx.SyncByteStream):
    def __init__(self, wire: _ProbeWire, stream: httpx.AsyncByteStream) -> None:
        self._wire, self._stream = wire, stream

    def __iter__(self) -> Iterator[bytes]:
        chunks: AsyncIterator[bytes] = aiter(self._stream)
        while (chunk := self._wire.wait_for(lambda: anext(chunks, None))) is not None:
            yield chunk

    def close(self) -> None:
        from_thread.run(self._stream.aclose)
