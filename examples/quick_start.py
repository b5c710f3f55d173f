"""Pay for a request with httpx. The seller and the key are throw-aways, so no money moves."""

import httpx

from guard402 import PaymentRefused, Policy, payment_of
from guard402.testing import SandboxSeller, throwaway_guard

seller = SandboxSeller(price="0.01")
policy = Policy(per_payment="0.10", per_day="5")

# With your own wallet: guard = Guard([EvmSigner.from_key(key)], policy)
with seller.serve() as url, throwaway_guard(policy) as guard:
    client = guard.wrap(httpx.Client())

    response = client.get(f"{url}/search?q=tides")
    print(response.json())
    print(f"Paid ${payment_of(response).usd}")

    seller.reprice("0.05")
    try:
        client.get(f"{url}/search?q=tides")
    except PaymentRefused as refusal:
        print(refusal)
