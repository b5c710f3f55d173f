"""The wire formats: x402 v1 and v2, over HTTP and MCP."""
