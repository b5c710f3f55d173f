"""Says whether the chain confirms each payment. On EVM, the criteria's grades do not."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, get_args

from guard402.model.addresses import is_evm_address
from guard402.model.chain_evidence import MIN_CONFIRMATIONS, MIN_SOURCES
from guard402.model.json_form import Json
from guard402.model.networks import EVM, family_of
from guard402.model.text import quoted
from guard402.reports.reconcile.anchoring import AnchorStatus, SettlementGrade, misstatement
from guard402.reports.reconcile.evidence import (
    NO_SUCH_TRANSACTION,
    NO_TRANSACTION,
    Evidence,
    Found,
    TokenTransfer,
    TransactionId,
    denials,
    why_not_found,
)
from guard402.reports.reconcile.pricing import StepCost
from guard402.reports.reconcile.record import Settlement
from guard402.schemes.evm.answers import is_word

CheckStatus = Literal["confirmed", "contradicted", "pending", "could_not_check", "not_checked"]

_BY_GRADE: dict[AnchorStatus, CheckStatus] = {
    "ANCHORED": "confirmed",
    "UNBOUND": "confirmed",
    "ANCHOR-FAILED": "contradicted",
    "DOUBLE-CLAIM": "contradicted",
    "COULD-NOT-CHECK": "could_not_check",
    "UNVERIFIED": "not_checked",
}


class ChainCheck(NamedTuple):
    status: CheckStatus
    why: str = ""


def evm_transaction_of(cost: StepCost) -> TransactionId | None:
    """Returns the transaction of a payment on EVM, if its hash is well formed."""
    claim = cost.step.settlement
    if not (claim and family_of(claim.network) == EVM):
        return None
    hash_ = "0x" + (claim.transaction or "").lower().removeprefix("0x")
    return TransactionId(claim.network, hash_) if is_word(hash_) else None


def check_payments(
    costs: Sequence[StepCost],
    grades: Mapping[str, SettlementGrade],
    evidence: Evidence,
    rpc_networks: Collection[str],
) -> dict[str, ChainCheck]:
    """Checks each step that has a settlement, and returns the checks by step id."""
    claimants: dict[object, list[str]] = defaultdict(list)
    for cost in costs:
        if claim := cost.step.settlement:
            claimants[evm_transaction_of(cost), _transfer(claim)].append(cost.step.id)
    checks = {}
    for cost in costs:
        step, claim = cost.step, cost.step.settlement
        if claim is None:
            continue
        if family_of(claim.network) != EVM:
            checks[step.id] = ChainCheck(_BY_GRADE[grades[step.id].status], grades[step.id].why)
        elif claim.network not in rpc_networks:
            checks[step.id] = ChainCheck("not_checked", "no RPC is set")
        else:
            alike = claimants[evm_transaction_of(cost), _transfer(claim)]
            checks[step.id] = _check_on_evm(cost, _transfer(claim), alike, evidence)
    return checks


def summary(
    costs: Sequence[StepCost], checks: Mapping[str, ChainCheck], rpc_networks: Collection[str]
) -> Json:
    counts = Counter(check.status for check in checks.values())
    networks = {cost.step.settlement.network for cost in costs if cost.step.settlement}
    return {
        "payments": len(checks),
        **{status: counts[status] for status in get_args(CheckStatus)},
        "networks_without_rpc": sorted(networks.difference(rpc_networks)),
    }


def _transfer(claim: Settlement) -> TokenTransfer:
    return TokenTransfer(
        claim.asset.lower(), claim.payer.lower(), claim.pay_to.lower(), claim.amount
    )


def _check_on_evm(
    cost: StepCost, claimed: TokenTransfer, claimants: list[str], evidence: Evidence
) -> ChainCheck:
    """Nothing in a receipt is signed, so it takes two RPCs to contradict the record."""
    if cost.settled and _is_misstated(cost):
        return ChainCheck("contradicted", misstatement(cost))
    transaction = evm_transaction_of(cost)
    if transaction is None and cost.step.is_at_ceiling:
        return ChainCheck("could_not_check", "two RPCs have not shown this metered call's charge")
    if transaction is None:
        return ChainCheck("could_not_check", f"{NO_TRANSACTION}, or its hash is malformed")
    if not all(map(is_evm_address, (claimed.asset, claimed.payer, claimed.pay_to))):
        return ChainCheck("could_not_check", "its asset, payer or pay_to is not an address")
    lookups, began = evidence.get(transaction, ()), cost.step.started_at
    receipts = [lookup for lookup in lookups if isinstance(lookup, Found)]
    objections = [why for r in receipts if (why := _objection(r, claimed, cost.step.id, claimants))]
    if receipts and not objections:  # An RPC that lacks a receipt may have pruned it.
        if cost.settled is None:
            return ChainCheck("not_checked", "it matches, in a token whose value is not known")
        if any(receipt.is_final for receipt in receipts):
            return ChainCheck("confirmed")
        return ChainCheck("pending", f"it matches, with under {MIN_CONFIRMATIONS} confirmations")
    denied = denials(lookups, began) if len(objections) == len(receipts) else 0
    if len(objections) + denied >= MIN_SOURCES:
        return ChainCheck("contradicted", next(iter(objections), NO_SUCH_TRANSACTION))
    if objections:
        return ChainCheck("could_not_check", f"by one RPC, and it takes two: {objections[0]}")
    return ChainCheck("could_not_check", why_not_found(lookups, began))


def _is_misstated(cost: StepCost) -> bool:
    """Every known token is worth a dollar, so off a testnet a step may state it in USD."""
    value, settled = cost.value, cost.settled
    if value and settled and value.currency == "USD" and not settled.currency.endswith("-TEST"):
        return value.amount != settled.amount
    return value != settled


def _objection(
    receipt: Found, claimed: TokenTransfer, step_id: str, claimants: list[str]
) -> str | None:
    """A facilitator may batch payments, so steps may share a transaction, but not a transfer."""
    if mismatch := receipt.mismatch(claimed, "token"):
        return mismatch
    if len(claimants) > receipt.transfers.count(claimed):
        other = claimants[1] if step_id == claimants[0] else claimants[0]
        return f"step {quoted(other)} claims the same transfer"
    return None
