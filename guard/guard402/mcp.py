"""Pays for MCP tools through the client of the official `mcp` package."""

from guard402.model.errors import require_extra

require_extra("mcp", "mcp")

from guard402.clients.mcp import payment_of, wrap  # noqa: E402

__all__ = ["payment_of", "wrap"]
