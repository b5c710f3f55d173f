"""Which MCP tool call retries an undelivered purchase."""

import asyncio

import pytest

from tests.shop import challenge

pytestmark = pytest.mark.slow  # It imports the MCP SDK.


def nonces_for(guard, *calls):
    """Makes each call to a tool that fails once it is paid. Gives the nonce that each one sent."""
    from mcp import Client
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.types import CallToolResult

    from guard402.mcp import wrap

    server, nonces = MCPServer("tides", log_level=None), []

    @server.tool()
    def tide(place: dict, ctx: Context) -> CallToolResult:
        payment = dict(ctx.request_context.meta or {}).get("x402/payment")
        if payment is None:
            return CallToolResult(content=[], structured_content=challenge(), is_error=True)
        nonces.append(payment["payload"]["authorization"]["nonce"])
        return CallToolResult(content=[], is_error=True)

    async def main():
        async with wrap(guard, Client(server), server="tides") as client:
            for place, meta in calls:
                await client.call_tool("tide", {"place": place}, meta=meta)

    asyncio.run(main())
    return nonces


@pytest.mark.parametrize("meta", [None, {"guard402/idempotency-key": "order-1"}])
def test_the_order_of_arguments_does_not_count(guard, meta):
    first, second = nonces_for(guard, ({"x": 1, "y": 2}, meta), ({"y": 2, "x": 1}, meta))
    assert first == second


def test_their_values_do(guard):
    places = [{"id": 1}, {"id": 2}, {"id": "1"}, {"id": [1, 2]}, {"id": [2, 1]}]
    assert len(set(nonces_for(guard, *((place, None) for place in places)))) == len(places)
