"""Grades each step's settlement against the chain, by the six conditions of subset S."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from guard402.model.networks import SOLANA, family_of, network_name
from guard402.model.text import excerpt, quoted
from guard402.reports.reconcile.amounts import money
from guard402.reports.reconcile.pricing import StepCost
from guard402.reports.reconcile.record import Settlement
from guard402.schemes.solana.memo import BindingMemo, parse_memo


class TransactionId(NamedTuple):
    network: str
    signature: str


class TokenTransfer(NamedTuple):
    """A transfer of tokens. `payer` and `pay_to` are wallets, not their token accounts."""

    asset: str
    payer: str
    pay_to: str
    amount: int


class Finalized(NamedTuple):
    """A transaction that the chain has finalized."""

    slot: int
    succeeded: bool
    transfers: tuple[TokenTransfer, ...]
    memos: tuple[str, ...]


class Absent(NamedTuple):
    """The RPC has no such transaction. If it drops old blocks, its history begins at `since`."""

    since: float | None = None


class Unread(NamedTuple):
    """A transaction that could not be read, or is not final yet."""

    why: str


TransactionLookup = Finalized | Absent | Unread
Evidence = Mapping[TransactionId, TransactionLookup]


AnchorStatus = Literal[
    "ANCHORED", "UNBOUND", "ANCHOR-FAILED", "DOUBLE-CLAIM", "COULD-NOT-CHECK", "UNVERIFIED"
]


class SettlementGrade(NamedTuple):
    """How well the chain supports one step's settlement."""

    status: AnchorStatus
    why: str = ""
    slot: int | None = None
    memo_form: str | None = None
    s3_verified: bool = False

    @property
    def is_resolved(self) -> bool:
        """Whether the chain shows the payment as recorded, even if no memo binds it to a task."""
        return self.status in ("ANCHORED", "UNBOUND")

    @property
    def conditions(self) -> list[str]:
        """The conditions, of S1 to S6, that the settlement meets.

        S4 needs no check: the payer signed the memo, so it was fixed before settlement.
        """
        if self.status == "ANCHORED":
            return ["S1", "S2", *["S3"] * self.s3_verified, "S4", "S5", "S6"]
        return ["S1"] if self.is_resolved else []


def in_scope(cost: StepCost) -> Settlement | None:
    """Returns the step's settlement if we can check it: it must be in a known token on Solana."""
    settlement = cost.step.settlement
    is_readable = settlement and cost.settled and family_of(settlement.network) == SOLANA
    return settlement if is_readable else None


def transaction_of(cost: StepCost) -> TransactionId | None:
    settlement = in_scope(cost)
    if settlement and settlement.transaction:
        return TransactionId(settlement.network, settlement.transaction)
    return None


def grade_steps(
    run_id: str, costs: Sequence[StepCost], evidence: Evidence
) -> dict[str, SettlementGrade]:
    """Grades each step that has a settlement, and returns the grades by step id."""
    bindings = {cost.step.id: _binding(run_id, cost) for cost in costs if in_scope(cost)}
    grades = _double_claims(costs, bindings)
    for cost in costs:
        step = cost.step
        if step.settlement is None or step.id in grades:
            continue
        if step.id in bindings:
            grades[step.id] = _grade(cost, step.settlement, bindings[step.id], evidence)
        else:
            grades[step.id] = _out_of_scope(step.settlement)
    return grades


def _binding(run_id: str, cost: StepCost) -> BindingMemo | None:
    settlement, task = cost.step.settlement, cost.step.task_key
    binding = parse_memo(settlement.memo) if settlement and settlement.memo else None
    return binding if binding and task and binding.binds(run_id, task) else None


def _double_claims(
    costs: Sequence[StepCost], bindings: dict[str, BindingMemo | None]
) -> dict[str, SettlementGrade]:
    """Marks every step that shares a transaction or a nonce, since any of them may be wrong."""
    claims: dict[tuple[str, object], list[str]] = defaultdict(list)
    for cost in costs:
        if transaction := transaction_of(cost):
            claims["transaction", transaction].append(cost.step.id)
        if binding := bindings.get(cost.step.id):
            claims["nonce", binding.nonce].append(cost.step.id)
    grades: dict[str, SettlementGrade] = {}
    for (what, _), claimants in claims.items():
        for step_id in claimants if len(claimants) > 1 else ():
            other = claimants[1] if step_id == claimants[0] else claimants[0]
            why = f"step {quoted(other)} claims the same {what}"
            grades.setdefault(step_id, SettlementGrade("DOUBLE-CLAIM", why))
    return grades


def _out_of_scope(settlement: Settlement) -> SettlementGrade:
    if family_of(settlement.network) == SOLANA:
        return SettlementGrade("UNVERIFIED", "chain scope: this mint is not in the table of assets")
    network = excerpt(network_name(settlement.network))
    return SettlementGrade("UNVERIFIED", f"chain scope: {network} is not Solana")


def _grade(
    cost: StepCost, claim: Settlement, binding: BindingMemo | None, evidence: Evidence
) -> SettlementGrade:
    if cost.value and cost.settled and cost.value != cost.settled:
        stated, settled = (f"{money(v.amount)} {v.currency}" for v in (cost.value, cost.settled))
        return SettlementGrade(
            "ANCHOR-FAILED", f"the step says {stated}, and its settlement {settled}"
        )
    transaction = transaction_of(cost)
    if transaction is None:
        return SettlementGrade("COULD-NOT-CHECK", "no transaction is known for this payment")
    lookup = evidence.get(transaction, Unread("the chain was not read"))
    if isinstance(lookup, Unread):
        return SettlementGrade("COULD-NOT-CHECK", lookup.why)
    if isinstance(lookup, Absent):
        began = cost.step.started_at
        if lookup.since is None or (began and began.timestamp() > lookup.since):
            return SettlementGrade("ANCHOR-FAILED", "the chain has no such transaction")
        return SettlementGrade(
            "COULD-NOT-CHECK", "the RPC's history may not reach back to this transaction"
        )
    if mismatch := _mismatch(claim, lookup):
        return SettlementGrade("ANCHOR-FAILED", mismatch, lookup.slot)
    if binding is None:
        return _unbound(cost, claim, lookup)
    is_echo = binding.form == "clear_key" and claim.challenge_memo == claim.memo
    form = "counterparty_echo" if is_echo else binding.form
    return SettlementGrade("ANCHORED", "", lookup.slot, form, _is_enforced(claim))


def _mismatch(claim: Settlement, found: Finalized) -> str | None:
    if not found.succeeded:
        return "the transaction failed"
    if not found.transfers:
        return "the transaction moves no tokens"
    claimed = TokenTransfer(claim.asset, claim.payer, claim.pay_to, claim.amount)
    if claimed not in found.transfers:
        nearest = min((_differences(claimed, actual) for actual in found.transfers), key=len)
        return f"on the chain, {', '.join(nearest)}"
    if claim.memo and claim.memo not in found.memos:
        memo = quoted(found.memos[0], 300) if found.memos else "missing"
        return f"on the chain, the memo is {memo}"
    if len({binding for memo in found.memos if (binding := parse_memo(memo))}) > 1:
        return "the transaction has several binding memos, so no one key was fixed"
    return None


def _differences(claimed: TokenTransfer, actual: TokenTransfer) -> list[str]:
    fields = zip(("mint", "payer", "payee", "amount"), claimed, actual, strict=True)
    return [f"the {name} is {excerpt(found)}" for name, said, found in fields if said != found]


def _unbound(cost: StepCost, claim: Settlement, found: Finalized) -> SettlementGrade:
    if cost.step.task_key is None:
        return SettlementGrade("UNBOUND", "settled, outside any task", found.slot)
    if claim.memo and claim.memo == claim.challenge_memo:
        return SettlementGrade("UNBOUND", "settled, with the seller's own memo", found.slot)
    if claim.memo and parse_memo(claim.memo):
        return SettlementGrade(
            "ANCHOR-FAILED", "the memo is bound to another run or task", found.slot
        )
    return SettlementGrade("UNBOUND", "settled, with no memo that binds it", found.slot)


def _is_enforced(claim: Settlement) -> bool:
    """Checks condition S3. The caller has already found the claimed memo on the chain."""
    evidence = claim.s3_enforcement_evidence
    return bool(
        evidence
        and evidence.attestor.strip()
        and evidence.rule.strip()
        and evidence.expected_memo == claim.memo
        and evidence.tx_signature == claim.transaction
    )
