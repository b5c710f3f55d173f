"""Who may sign in to a seller, and which open purchase a sign-in may finish.

A sign-in moves no money, but it shows the wallet, and opens all that the wallet bought there.
"""

from collections.abc import Sequence
from typing import NamedTuple

from guard402.model.findings import Finding
from guard402.model.networks import SLUGS, canonical_network
from guard402.model.request import RequestFacts
from guard402.policy import agents
from guard402.policy.screening import request_findings
from guard402.policy.settings import Policy, asset_table, host_policy, signs_in
from guard402.purchase import pay_once
from guard402.purchase.ledger import Lease, Ledger
from guard402.purchase.payment import Purchase


class SignInPlan(NamedTuple):
    address: str | None  # of the wallet to sign in with; None if other agents have used each
    earlier: Purchase | None = None  # that wallet's open purchase, which this call now owns


def wants_sign_in(policy: Policy, request: RequestFacts) -> bool:
    """Whether the settings ask for a sign-in here, and no rule forbids dealing with this host."""
    is_on = signs_in(policy, host_policy(policy, request))
    return is_on and not request_findings(policy, request)


def allowed_chains(policy: Policy, offered: Sequence[str]) -> list[str]:
    """Those that the policy allows, in its order of preference."""
    allowed = policy.networks
    if allowed is None:
        allowed = (*asset_table(policy).preferred_networks, *SLUGS.values())
    known = (chain for chain in offered if canonical_network(chain) in allowed)
    return sorted(known, key=lambda chain: allowed.index(canonical_network(chain)))


def plan_sign_in(
    ledger: Ledger,
    request: RequestFacts,
    addresses: Sequence[str],
    window: float,
    lease: Lease | None,
) -> SignInPlan | None:
    """Picks among our wallets. With a lease, it takes over the purchase that the request retries.

    It returns None if the purchase flow has a reason to stop this call, which the flow will give.
    """
    used = {address: ledger.payments.agents_at(request, address) for address in addresses}
    found = pay_once.retried(ledger, request, window, lambda earlier: earlier.state != "lapsed")
    if _is_stopped(ledger, request) or isinstance(found, Finding):
        return None
    own = [address for address in addresses if used[address] <= {request.agent}]
    # A lapsed purchase bought nothing, so there is nothing of it to deliver.
    if lease and found and found.state != "lapsed" and found.payer in own:
        lease.take()
        return SignInPlan(found.payer, pay_once.take(ledger, found, lease))
    # A wallet that has paid here is the one that the seller may let in.
    return SignInPlan(max(own, key=lambda address: bool(used[address]), default=None))


def may_sign_in(ledger: Ledger, request: RequestFacts, address: str) -> bool:
    """A second look, since a freeze or another agent's payment may have come meanwhile."""
    is_own = ledger.payments.agents_at(request, address) <= {request.agent}
    return not _is_stopped(ledger, request) and is_own


def _is_stopped(ledger: Ledger, request: RequestFacts) -> bool:
    if ledger.controls.frozen():
        return True
    if request.agent is None:
        return False
    agent = ledger.agents.get(request.agent)
    return agent.frozen or bool(agents.host_findings(agent, request))
