"""Pays for MCP tools through the client of the official `mcp` package."""

from guard402.protocol.extras import require_extra

require_extra("mcp", "mcp")

from guard402.transport.tool_call import payment_of, wrap  # noqa: E402

__all__ = ["payment_of", "wrap"]
