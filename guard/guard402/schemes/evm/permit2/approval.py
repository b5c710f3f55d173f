"""The one transaction that guard402 sends: a token's `approve`, for Permit2.

An RPC gives only its nonce, its gas and its fees. We write the rest, and sign it for one chain.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from guard402.io.jsonrpc import Rpc, RpcError, RpcRefusal
from guard402.model.addresses import checksummed
from guard402.model.assets import Asset
from guard402.model.encoding import object_at
from guard402.model.networks import chain_id
from guard402.schemes.evm import answers
from guard402.schemes.evm.permit2 import state
from guard402.schemes.evm.permit2.contracts import PERMIT2
from guard402.schemes.evm.queries import calldata, on_network

_APPROVE = "0x095ea7b3"
_APPROVAL = "0x8c5be1e5ebec7d5bd14f71427d1e84f3dd0314c0f7b2291e5b200ac8c7c3b925"


class Signed(NamedTuple):
    hash: str
    raw: str


@dataclass(frozen=True, slots=True)
class Approvals:
    """The transactions that take an allowance to a new amount, and the terms that they share."""

    asset: Asset
    before: int
    amounts: tuple[int, ...]  # one for each transaction, in order
    nonce: int  # the first one's
    gas: int  # for each
    fees: dict[str, int]  # wei for a unit of gas, under the transaction's own field names
    gas_money: int  # the owner's balance, in wei

    @property
    def most_cost(self) -> int:
        """In wei."""
        return len(self.amounts) * self.gas * max(self.fees.values())

    def signed(self, step: int, key: bytes) -> Signed:
        from eth_account import Account

        terms = {"chainId": chain_id(self.asset.network), "nonce": self.nonce + step}
        call = _call(self.asset, self.amounts[step])
        signed = Account.sign_transaction({**call, **terms, "gas": self.gas, **self.fees}, key)
        return Signed(signed.hash.to_0x_hex(), signed.raw_transaction.to_0x_hex())


def prepare(rpc: Rpc, owner: str, asset: Asset, amount: int) -> Approvals:
    """Raises RpcError."""
    before = state.allowance(rpc, owner, asset, ()).amount
    block, *numbers = rpc.batch(
        [
            ("eth_getBlockByNumber", ["latest", False]),
            ("eth_gasPrice", []),
            ("eth_getBalance", [owner, "latest"]),
            ("eth_getTransactionCount", [owner, "latest"]),
            ("eth_getTransactionCount", [owner, "pending"]),
        ]
    )
    price, gas_money, mined, sent = (answers.quantity(number, "number") for number in numbers)
    # A transaction that is still waiting may change the allowance, so ours must then follow it.
    is_done = before == amount and sent <= mined
    amounts, gas = ((), 0) if is_done else _steps(rpc, owner, asset, before, amount)
    fees = _fees(object_at(block).get("baseFeePerGas"), price)
    return Approvals(asset, before, amounts, max(mined, sent), gas, fees, gas_money)


def _steps(
    rpc: Rpc, owner: str, asset: Asset, before: int, amount: int
) -> tuple[tuple[int, ...], int]:
    """The amounts to approve in turn, and gas for each with some to spare."""

    def estimate(approved: int) -> int:
        call = {"from": owner, **_call(asset, approved)}
        return answers.quantity(rpc.call("eth_estimateGas", call), "gas estimate")

    try:
        return (amount,), estimate(amount) * 3 // 2
    except RpcRefusal:
        if not (before and amount):
            raise
    # Some tokens change an allowance only to or from zero. The second step cannot be estimated
    # yet, and costs more than the first, since it fills the slot that the first one empties.
    return (0, amount), estimate(0) * 3


def _fees(base_fee: Any, price: int) -> dict[str, int]:
    """Leaves room for the price to rise while the user makes up their mind."""
    if base_fee is None:
        return {"gasPrice": price * 5 // 4}
    base = answers.quantity(base_fee, "base fee")
    tip = max(price - base, 0)
    return {"maxFeePerGas": 2 * base + tip, "maxPriorityFeePerGas": tip}


def send(rpc: Rpc, network: str, transaction: Signed) -> None:
    on_network(rpc, network, [])
    rpc.call("eth_sendRawTransaction", transaction.raw)


def took_effect(rpc: Rpc, asset: Asset, amount: int, transaction: str) -> bool:
    """Raises RpcError if the node has no receipt yet."""
    [found] = on_network(rpc, asset.network, [("eth_getTransactionReceipt", [transaction])])
    receipt = object_at(found)
    if not receipt:
        raise RpcError("it has no receipt")
    if answers.place(receipt)[0] != transaction:
        raise RpcError("it gave another transaction's receipt")
    # Only the log proves it: a token may return false instead of reverting.
    return any(
        _APPROVAL in str(log.get("topics")).lower()
        and str(log.get("data")).lower() == f"0x{amount:064x}"
        for log in answers.logs_of(receipt.get("logs"), [asset.address])
    )


def _call(asset: Asset, amount: int) -> dict[str, str]:
    return {"to": checksummed(asset.address), "data": calldata(_APPROVE, [PERMIT2, hex(amount)])}
