"""Reads what Permit2 and a token hold for one wallet: its used nonces, and its allowance."""

import time
from collections.abc import Sequence
from typing import Any

from guard402.io.jsonrpc import Rpc, RpcCall, RpcError, accepted
from guard402.model.assets import Asset
from guard402.purchase.ports import AllowanceReading, Chain
from guard402.schemes.evm import answers
from guard402.schemes.evm.permit2.contracts import PERMIT2
from guard402.schemes.evm.queries import (
    ALLOWANCE,
    NONCE_BITMAP,
    NONCES,
    contract_call,
    latest_block,
)

_STALLED_SECONDS = 30  # over two of Ethereum's blocks


def word_and_bit(nonce: str) -> tuple[int, int]:
    """Permit2 keeps an owner's nonces as bits, 256 to a word. The bit comes as a mask."""
    word, position = divmod(int(nonce, 16), 256)
    return word, 1 << position


def is_used(rpc: Rpc, owner: str, nonce: str, block: int) -> bool:
    [bitmap] = rpc.batch([_bitmap_call(owner, nonce, block)])
    return _is_set(bitmap, nonce)


def allowance(rpc: Rpc, owner: str, asset: Asset, nonces: Sequence[str]) -> AllowanceReading:
    """Reads it all at one block. Else a payment could show as cashed, and not yet as deducted."""
    head = latest_block(rpc, asset.network)
    block = head.number
    # With no nonce to ask about, any will show whether this network has Permit2 at all.
    asked = list(nonces) or ["0x0"]
    amount, permit_nonce, *bitmaps = rpc.each(
        [
            contract_call(asset.address, ALLOWANCE, [owner, PERMIT2], block),
            contract_call(asset.address, NONCES, [owner], block),
            *(_bitmap_call(owner, nonce, block) for nonce in asked),
        ]
    )
    used = {n for n, bitmap in zip(asked, bitmaps, strict=True) if _is_set(accepted(bitmap), n)}
    return AllowanceReading(
        amount=answers.returned_number(accepted(amount)),
        # A token that has no permits reverts, or returns nothing.
        permit_nonce=int(permit_nonce, 16) if answers.is_word(permit_nonce) else None,
        used=frozenset(used.intersection(nonces)),
        block_time=head.time,
    )


def freshest_allowance(
    chain: Chain, owner: str, asset: Asset, nonces: Sequence[str]
) -> AllowanceReading:
    """Passes over an RPC that has stalled. If all seem so, the chain may only be a quiet one."""
    readings = []

    def read(rpc: Rpc) -> None:
        readings.append(reading := allowance(rpc, owner, asset, nonces))
        if time.time() - reading.block_time > _STALLED_SECONDS:
            raise RpcError("it is behind")

    try:
        chain.first_answer(asset.network, read)
    except RpcError:
        if not readings:
            raise
    return max(readings, key=lambda reading: reading.block_time)


def _is_set(bitmap: Any, nonce: str) -> bool:
    if bitmap == "0x":
        raise RpcError("it has no Permit2 contract")
    return bool(answers.returned_number(bitmap) & word_and_bit(nonce)[1])


def _bitmap_call(owner: str, nonce: str, block: int) -> RpcCall:
    return contract_call(PERMIT2, NONCE_BITMAP, [owner, hex(word_and_bit(nonce)[0])], block)
