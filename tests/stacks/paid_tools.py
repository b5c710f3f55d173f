"""An MCP server whose tool is sold by the official x402 SDK, with scripted faults."""

import asyncio
from decimal import Decimal

from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult
from x402 import x402ResourceServer
from x402.http import FacilitatorConfig, HTTPFacilitatorClient
from x402.mcp.server_async import PaymentWrapperConfig, create_payment_wrapper
from x402.schemas import PaymentRequirements


class PaidTools:
    """Each of `faults` hits one paid call. `shape` is how a challenge is sent."""

    def __init__(self, chain, facilitator_url):
        self.price, self.payee, self.shape = "0.01", chain.new_payee(), "both"
        self.faults, self.payments, self.metas = [], [], []
        self.settled = asyncio.Event()
        self._chain, self._fault = chain, None
        facilitator = HTTPFacilitatorClient(FacilitatorConfig(url=facilitator_url))
        self._real_settle, facilitator.settle = facilitator.settle, self._settle
        self._x402 = x402ResourceServer(facilitator)
        self._x402.register(chain.network, chain.seller_scheme())
        self._x402.initialize()
        self.server = MCPServer("a-name-of-its-own", log_level=None)

        @self.server.tool()
        async def forecast(city: str, ctx: Context, days: int = 1) -> CallToolResult:
            return await self._sell({"city": city}, dict(ctx.request_context.meta or {}))

        @self.server.tool()
        def echo(text: str) -> str:
            return text

    @property
    def nonces(self):
        return {payment["payload"]["authorization"]["nonce"] for payment in self.payments}

    async def _sell(self, arguments, meta):
        self.metas.append(meta)
        if payment := meta.get("x402/payment"):
            self.payments.append(payment)
        self._fault = self.faults.pop(0) if payment and self.faults else None
        paid = create_payment_wrapper(self._x402, PaymentWrapperConfig([self._terms()]))
        result = await paid(self._forecast)(arguments, {"_meta": meta, "toolName": "forecast"})
        challenge = result.structured_content if result.is_error else None
        if challenge and self.shape == "error":
            raise MCPError(402, "Payment required", challenge)
        return CallToolResult(
            content=[] if challenge and self.shape == "structured" else result.content,
            structured_content=None if self.shape == "text" else result.structured_content,
            is_error=result.is_error,
            meta=result.meta,
        )

    def _forecast(self, arguments, _context):
        text = "out of order" if self._fault == "tool fails" else f"Rain in {arguments['city']}"
        return {"content": [{"type": "text", "text": text}], "isError": self._fault == "tool fails"}

    async def _settle(self, *arguments):
        fault = self._fault
        if fault == "stalls":
            await asyncio.sleep(60)
        if fault == "never settles":
            raise ConnectionError("the facilitator is down")
        receipt = await self._real_settle(*arguments)
        self.settled.set()
        if fault == "settles unseen":
            raise TimeoutError("the facilitator timed out")
        await asyncio.sleep({"slow": 1.5, "hangs": 60}.get(fault, 0))
        return receipt

    def _terms(self):
        return PaymentRequirements(
            scheme="exact",
            network=self._chain.network,
            asset=self._chain.asset,
            amount=str(int(Decimal(self.price) * 10**6)),
            pay_to=self.payee,
            max_timeout_seconds=300,
            extra=self._chain.seller_extra(),
        )
