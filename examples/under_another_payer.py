"""The official x402 client signs, and guard402 decides which challenges it gets to see."""

import asyncio

import httpx
from eth_account import Account
from x402 import x402Client
from x402.http.clients.httpx import x402AsyncTransport
from x402.mechanisms.evm import EthAccountSigner, exact

from guard402 import AsyncGuardTransport, PaymentRefused
from guard402.testing import SandboxSeller, throwaway_guard

seller = SandboxSeller()
seller.swap_payee(after=1)
payer = x402Client()
exact.register_exact_evm_client(payer, EthAccountSigner(Account.create()))


async def main(url, guard):
    transport = x402AsyncTransport(payer, AsyncGuardTransport(guard))
    async with httpx.AsyncClient(transport=transport) as client:
        try:
            for _ in range(2):
                await client.get(f"{url}/search")
        except PaymentRefused as refusal:
            print(refusal)


with seller.serve() as url, throwaway_guard(check_only=True) as guard:
    asyncio.run(main(url, guard))
    print(f"The seller charged ${seller.charged}")
