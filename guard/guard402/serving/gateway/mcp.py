"""`GATEWAY/mcp`: the SDK's streamable HTTP transport, with nothing kept but long answers."""

import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from contextvars import ContextVar

import anyio
import h11
import pydantic_core
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Message

from guard402.model import limits
from guard402.model.encoding import object_at
from guard402.model.json_form import Json
from guard402.serving.cancellations import JustDelivered
from guard402.serving.content import KeptAnswers
from guard402.serving.gateway.admission import Call
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.mcp_tools import GatewayTools, RequestName, request_name
from guard402.serving.gateway.refusal import Refusal
from guard402.serving.gateway.streams import Headers
from guard402.serving.gateway.upstream import Pool
from guard402.serving.mcp_server import build_server

_tools: ContextVar[GatewayTools] = ContextVar("guard402_tools")  # of the request in hand
_CHECKED_BY_THE_ROUTER = TransportSecuritySettings(enable_dns_rebinding_protection=False)


class McpRoute:
    def __init__(self) -> None:
        self._server, self._kept = build_server(_tools.get), KeptAnswers()
        self._just_delivered = JustDelivered()
        self._under_way: dict[anyio.CancelScope, tuple[RequestName, anyio.Event]] = {}

    async def answer(self, call: Call, pool: Pool) -> None:
        body = await _whole_body(call.incoming)
        message = _message_in(body)
        if message.get("method") == "notifications/cancelled":
            await self._cancel(request_name(call, object_at(message, "params").get("requestId")))
        headers: Headers = []
        if message.get("method") == "initialize":
            # Nothing is stored under it. It tells an agent's clients apart, whose ids may be equal.
            headers.append((MCP_SESSION_ID_HEADER.encode(), secrets.token_hex(16).encode()))
        with self._cancellable(request_name(call, message.get("id"))):
            async with AsyncExitStack() as unwritten:
                tools = GatewayTools(call, pool, self._kept, self._just_delivered, unwritten)
                with call.guard.scope(task=call.binding.attribution.task):
                    await self._run(tools, _Exchange(call.incoming, body, headers, unwritten))
            return
        if call.incoming.peer.http.our_state is h11.SEND_RESPONSE:  # No answer has begun.
            error = {"code": REQUEST_CANCELLED, "message": "Request cancelled"}
            cancelled = {"jsonrpc": "2.0", "id": message.get("id"), "error": error}
            await call.incoming.answer_json(200, cancelled)

    async def _run(self, tools: GatewayTools, exchange: "_Exchange") -> None:
        # With a manager for each request, the tool runs in the request's own tasks and context.
        self._server.streamable_http_app(
            json_response=True,
            stateless_http=True,
            max_request_body_size=limits.TOOL_REQUEST_BYTES,
            transport_security=_CHECKED_BY_THE_ROUTER,
        )
        manager, earlier = self._server.session_manager, _tools.set(tools)
        try:
            async with manager.run():
                await manager.handle_request(exchange.scope, exchange.receive, exchange.send)
        finally:
            _tools.reset(earlier)

    @contextmanager
    def _cancellable(self, name: RequestName) -> Iterator[None]:
        """Before protocol 2026-07-28, a client cancels by another request, and need not hang up."""
        with anyio.CancelScope() as scope:
            self._under_way[scope] = name, anyio.Event()
            try:
                yield
            finally:
                self._under_way.pop(scope)[1].set()

    async def _cancel(self, name: RequestName) -> None:
        for scope, (under_way, ended) in list(self._under_way.items()):
            if under_way == name:
                scope.cancel()
                await ended.wait()  # It may be recording a delivery.
        await self._just_delivered.take_back(name)


class _Exchange:
    """One request and its answer, as ASGI."""

    def __init__(
        self, incoming: Incoming, body: bytes, headers: Headers, unwritten: AsyncExitStack
    ) -> None:
        self._incoming, self._headers, self._unwritten = incoming, headers, unwritten
        self._unread = [{"type": "http.request", "body": body}]
        self.scope = {
            "type": "http",
            "method": incoming.method,
            "path": "/mcp",
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in incoming.headers],
        }

    async def receive(self) -> Message:
        if not self._unread:
            await anyio.sleep_forever()  # A hang-up cancels the whole request.
        return self._unread.pop()

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._incoming.start(message["status"], [*message["headers"], *self._headers])
            return
        await self._incoming.write(message.get("body", b""))
        if not message.get("more_body"):
            await self._incoming.finish()
            # The client may hang up or cancel the moment that it has the result.
            with anyio.CancelScope(shield=True):
                await self._unwritten.aclose()


async def _whole_body(incoming: Incoming) -> bytes:
    body, most = bytearray(), limits.TOOL_REQUEST_BYTES
    if (incoming.length or 0) <= most:
        while len(body) <= most:
            if (chunk := await incoming.read()) is None:
                return bytes(body)
            body += chunk
    message = f"An MCP request is at most {most // limits.MIB} MiB."
    raise Refusal(413, "request_too_large", message, "Send a larger upload by prefix or by proxy.")


def _message_in(body: bytes) -> Json:
    """Empty if it is not a JSON object. The SDK then says what is wrong with it."""
    with suppress(ValueError):
        if isinstance(message := pydantic_core.from_json(body), dict):
            return message
    return {}
