"""Pay a seller that charges by use, and see each ceiling drop to what was really charged."""

import httpx

from guard402 import Policy
from guard402.testing import SandboxSeller, throwaway_guard


def summarize(request: httpx.Request) -> httpx.Response:
    """The seller's side: a thousandth of a dollar for each word."""
    units = 1000 * len(request.content.split())
    charge = {"Settlement-Overrides": f'{{"amount": "{units}"}}'}
    return httpx.Response(200, headers=charge, text="In short: tides.")


seller = SandboxSeller(price="0.50", charge="0", content=summarize)
policy = Policy(per_payment="0.50", per_day="2")

# A real guard needs two RPCs of its own, and a Permit2 allowance: see docs/reference/metered.md.
with seller.serve_chain() as rpc, throwaway_guard(policy, rpc=rpc) as guard:
    client = guard.wrap(httpx.Client(transport=seller.transport()))
    client.post("https://llm.example/summarize", content="The moon pulls the sea")
    guard.resolve()  # The guard also does this by itself, a moment later.

    [payment] = guard.payments()
    print(f"Signed for up to ${payment.ceiling_usd}, and charged ${payment.usd}")
    print(f"${guard.budgets()[0].remaining} of the day's budget is left")
