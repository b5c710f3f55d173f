"""Pay for an MCP tool through the official client."""

import asyncio

from mcp import Client
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, TextContent

import guard402.mcp
from guard402.testing import throwaway_guard

ONE_CENT = {
    "scheme": "exact",
    "network": "eip155:8453",
    "asset": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    "amount": "10000",
    "payTo": "0x" + "a1" * 20,
    "maxTimeoutSeconds": 300,
    "extra": {"name": "USD Coin", "version": "2"},
}
server = MCPServer("stand-in", log_level="WARNING")


@server.tool()
def forecast(city: str, ctx: Context) -> CallToolResult:
    """Stands in for a seller: it asks for payment, and never cashes it."""
    if "x402/payment" not in (ctx.request_context.meta or {}):
        challenge = {"x402Version": 2, "accepts": [ONE_CENT]}
        return CallToolResult(content=[], structured_content=challenge, is_error=True)
    return CallToolResult(content=[TextContent(type="text", text=f"Rain in {city}")])


async def main(guard):
    async with guard402.mcp.wrap(guard, Client(server), server="weather") as client:
        result = await client.call_tool("forecast", {"city": "Oslo"})
    payment = guard402.mcp.payment_of(result)
    print(result.content[0].text)
    print(f"Paid ${payment.usd} for {payment.endpoint}")


with throwaway_guard() as guard:
    asyncio.run(main(guard))
