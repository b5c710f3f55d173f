"""Reads finalized Solana transactions in batches: their token transfers and memos."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

from solders.transaction import VersionedTransaction

from guard402.chain.rpcs import Rpcs
from guard402.io.jsonrpc import Rpc, RpcError, RpcRefusal
from guard402.model.networks import network_name
from guard402.reports.reconcile.anchoring import (
    Absent,
    Finalized,
    TokenTransfer,
    TransactionLookup,
    Unread,
)
from guard402.schemes.solana.answers import (
    TRANSACTION_FORM,
    on_network,
    transaction_in,
    well_formed,
    whole_number,
)
from guard402.schemes.solana.transaction import MEMO_PROGRAM, TOKEN_PROGRAMS

TRANSACTIONS_PER_BATCH = 50
FAILED_BATCHES = 3  # After this many failures in a row, the remaining batches are skipped.

_FINALIZED = {"commitment": "finalized"} | TRANSACTION_FORM
_TOKEN_PROGRAMS = tuple(map(str, TOKEN_PROGRAMS.values()))
_MEMO_PROGRAMS = (str(MEMO_PROGRAM), "Memo1UhkJRfHyvLMcVucJwxXeuD728EqVDDwQDxFMNo")
# Where Transfer and TransferChecked have their destination, by the instruction's first byte.
_DESTINATION = {b"\x03": 1, b"\x0c": 2}
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_INNER_TRANSFER_CHARACTERS = 14  # ten bytes in base58


def read_transactions(
    rpcs: Rpcs, network: str, signatures: Sequence[str], on_read: Callable[[int], Any]
) -> dict[str, TransactionLookup]:
    """Returns a result for every signature, and calls `on_read(count)` after each batch."""
    found: dict[str, TransactionLookup] = {}
    failures, failure = 0, Unread("")
    for start in range(0, len(signatures), TRANSACTIONS_PER_BATCH):
        batch = signatures[start : start + TRANSACTIONS_PER_BATCH]
        if failures < FAILED_BATCHES:
            try:
                found |= _from_any_rpc(rpcs, network, batch)
                failures = 0
            except RpcError as error:
                failures, failure = failures + 1, Unread(f"{network_name(network)}: {error}")
        found |= {signature: failure for signature in batch if signature not in found}
        on_read(len(batch))
    return found


def _from_any_rpc(
    rpcs: Rpcs, network: str, signatures: Sequence[str]
) -> dict[str, TransactionLookup]:
    """Asks each RPC for what the earlier ones lacked, since many keep only recent history."""
    answers: list[dict[str, TransactionLookup]] = []

    def ask(rpc: Rpc) -> bool:
        settled = {s for a in answers for s, seen in a.items() if isinstance(seen, Finalized)}
        answers.append(_read(rpc, network, [s for s in signatures if s not in settled]))
        if not all(isinstance(seen, Finalized) for seen in answers[-1].values()):
            raise RpcError("it lacks a transaction")
        return True

    try:
        rpcs.first_answer(network, ask)
    except RpcError:
        if not answers:
            raise
    return {s: min((a[s] for a in answers if s in a), key=_weakness) for s in signatures}


def _weakness(lookup: TransactionLookup) -> tuple[int, float]:
    """Ranks the RPCs' results, best first: one that saw the transaction beats one that did not."""
    if isinstance(lookup, Absent):
        return 2, lookup.since or 0
    return int(isinstance(lookup, Unread)), 0


def _read(rpc: Rpc, network: str, signatures: Sequence[str]) -> dict[str, TransactionLookup]:
    calls = [("getTransaction", (signature, _FINALIZED)) for signature in signatures]
    with well_formed():
        results = on_network(rpc, network, calls)
        found: dict[str, TransactionLookup] = {
            signature: _finalized(signature, result)
            for signature, result in zip(signatures, results, strict=True)
            if result is not None
        }
        missing = [signature for signature in signatures if signature not in found]
        return found | (_explain(rpc, missing) if missing else {})


def _explain(rpc: Rpc, missing: list[str]) -> dict[str, TransactionLookup]:
    statuses = rpc.call("getSignatureStatuses", missing, {"searchTransactionHistory": True})
    absent, young = Absent(_history_start(rpc)), Unread("the transaction is not finalized yet")
    pairs = zip(missing, statuses["value"], strict=True)
    return {signature: absent if status is None else young for signature, status in pairs}


def _history_start(rpc: Rpc) -> float | None:
    """Returns when the RPC's history begins, or None unless it says that it drops old blocks."""
    first = None
    try:
        first = whole_number(rpc.call("getFirstAvailableBlock") or 0)
        return (whole_number(rpc.call("getBlockTime", first) or 0) or math.inf) if first else None
    except RpcRefusal:
        return math.inf if first else None


def _finalized(signature: str, result: Any) -> Finalized:
    transaction = transaction_in(result, signature)
    meta, slot = result["meta"], whole_number(result["slot"])
    instructions = list(_instructions(transaction, meta))
    balances = (*meta["preTokenBalances"], *meta["postTokenBalances"])
    owners = {entry["accountIndex"]: entry for entry in balances}
    transfers = tuple(
        _transfer(owners[accounts[0]], owners[accounts[_DESTINATION[data[:1]]]], data)
        for program, accounts, data in instructions
        if program in _TOKEN_PROGRAMS and data[:1] in _DESTINATION
        # An account that is opened and closed within the transaction has no balance entry.
        if meta["err"] is None and {accounts[0], accounts[_DESTINATION[data[:1]]]} <= owners.keys()
    )
    if meta["err"] is None and not owners and any(i[0] in _TOKEN_PROGRAMS for i in instructions):
        raise ValueError("no token balances")
    signed = instructions[: len(transaction.message.instructions)]
    memos = [data.decode(errors="replace") for name, _, data in signed if name in _MEMO_PROGRAMS]
    return Finalized(slot, meta["err"] is None, transfers, tuple(memos))


def _instructions(
    transaction: VersionedTransaction, meta: Any
) -> Iterator[tuple[str, Sequence[int], bytes]]:
    """Yields each instruction's program, accounts and data.

    The signed instructions come first. Then come the inner ones that are short enough to be
    transfers, since a smart wallet pays that way.
    """
    loaded = meta.get("loadedAddresses") or {"writable": [], "readonly": []}
    keys = [*map(str, transaction.message.account_keys), *loaded["writable"], *loaded["readonly"]]
    for outer in transaction.message.instructions:
        yield keys[outer.program_id_index], outer.accounts, outer.data
    for group in meta.get("innerInstructions") or ():
        for inner in group["instructions"]:
            if len(inner["data"]) <= _INNER_TRANSFER_CHARACTERS:
                yield keys[inner["programIdIndex"]], inner["accounts"], _base58(inner["data"])


def _transfer(source: Any, destination: Any, data: bytes) -> TokenTransfer:
    amount = int.from_bytes(data[1:9], "little")
    return TokenTransfer(
        str(source["mint"]), str(source["owner"]), str(destination["owner"]), amount
    )


def _base58(text: str) -> bytes:
    number = reduce(lambda value, digit: value * 58 + _BASE58.index(digit), text, 0)
    zeros = len(text) - len(text.lstrip("1"))
    return bytes(zeros) + number.to_bytes((number.bit_length() + 7) // 8)
