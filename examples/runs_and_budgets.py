"""Give one job a budget, and see which of its tasks spent it."""

import httpx

from guard402 import PaymentRefused
from guard402.testing import SandboxSeller, throwaway_guard

with SandboxSeller(price="0.02").serve() as url, throwaway_guard() as guard:
    run = guard.run("job-7", budget="0.05")
    client = run.wrap(httpx.Client())

    try:
        for task in ("search", "summarize", "translate"):
            with run.task(task):
                client.get(f"{url}/{task}")
    except PaymentRefused as refusal:
        print(refusal)

    for payment in run.payments():
        print(f"{payment.task}: ${payment.usd}")
    print(f"Spent ${run.spent}, and ${run.remaining} is left")
