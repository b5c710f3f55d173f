"""Reads the token transfers in EVM transactions from one RPC."""

from collections.abc import Iterator, Sequence
from typing import Any

from guard402.io.jsonrpc import Rpc, RpcError, RpcRefusal, accepted
from guard402.model.chain_evidence import MIN_CONFIRMATIONS, Question
from guard402.model.encoding import object_at
from guard402.reports.reconcile.evidence import Absent, Found, Lookup, TokenTransfer, Unread
from guard402.schemes.evm import answers
from guard402.schemes.evm.answers import Block

_FIRST_SAMPLE_DEPTH = 256


def read(
    network: str, tokens: tuple[str, ...], rpc: Rpc, hashes: Sequence[str]
) -> Iterator[tuple[str, Lookup]]:
    opening = [("eth_chainId", []), ("eth_getBlockByNumber", ["latest", False])]
    results = rpc.each([*opening, *(("eth_getTransactionReceipt", [hash_]) for hash_ in hashes)])
    answers.require_network(accepted(next(results)), network)
    head, missing = answers.block(accepted(next(results))), []
    for hash_, receipt in zip(hashes, results, strict=True):
        if receipt is None:
            missing.append(hash_)
            continue
        try:
            question = Question(network, tokens, transaction=hash_)
            yield hash_, _found(accepted(receipt), question, head)
        except RpcError as error:
            yield hash_, Unread(f"{rpc.name}: {error.message}")
    if missing:
        absent = Absent(_history_start(rpc, head), head.time)
        yield from ((hash_, absent) for hash_ in missing)


def _found(receipt: Any, question: Question, head: Block) -> Found:
    mined = answers.mined(receipt, question)
    if mined.transaction != question.transaction:
        raise RpcError("it gave the receipt of another transaction")
    transfers = tuple(TokenTransfer(t.asset, t.payer, t.pay_to, t.amount) for t in mined.transfers)
    is_final = head.number - mined.block + 1 >= MIN_CONFIRMATIONS
    return Found(mined.block, mined.succeeded, transfers, is_final=is_final)


def _history_start(rpc: Rpc, head: Block) -> float | None:
    """Returns a time since which the RPC has receipts, or None if it seems to have them all.

    No method tells that, and a pruned receipt looks like one that never was. So this asks for the
    receipt of a real transaction in older and older blocks.
    """
    reached, depth = head, _FIRST_SAMPLE_DEPTH
    while depth < head.number:
        older = _block_with_receipts(rpc, head.number - depth)
        if older is None:
            return reached.time
        reached, depth = older, depth * 2
    return None


def _block_with_receipts(rpc: Rpc, number: int) -> Block | None:
    try:
        block = object_at(rpc.call("eth_getBlockByNumber", hex(number), False))
        hashes = block.get("transactions")
        if isinstance(hashes, list) and hashes:
            block = block if rpc.call("eth_getTransactionReceipt", hashes[-1]) else {}
    except RpcRefusal:
        return None
    return answers.block(block) if block else None
