"""The transports for httpx2, which the OpenAI, Anthropic and MCP SDKs use."""

from guard402.model.errors import require_extra

require_extra("httpx2", "httpx2")

from guard402.clients.httpx.for_httpx2 import AsyncGuardTransport, GuardTransport  # noqa: E402

__all__ = ["AsyncGuardTransport", "GuardTransport"]
