"""What every EVM scheme asks of a node: its latest block, contract calls and logs."""

from collections.abc import Sequence
from typing import Any

from guard402.io.jsonrpc import Rpc, RpcCall
from guard402.model.assets import Asset
from guard402.model.chain_evidence import Question
from guard402.schemes.evm import answers

# The selectors of the functions that we read: a token's, and then Permit2's.
BALANCE_OF, ALLOWANCE, NONCES = "0x70a08231", "0xdd62ed3e", "0x7ecebe00"
AUTHORIZATION_STATE = "0xe94a0102"
NONCE_BITMAP = "0x4fe02b44"


def complete_question(ledger_question: Question, payment: str) -> Question:
    """Returns the question as it is, since the ledger's payer and nonce identify the payment."""
    return ledger_question


def balances(rpc: Rpc, address: str, assets: Sequence[Asset]) -> list[int]:
    calls = [contract_call(asset.address, BALANCE_OF, [address]) for asset in assets]
    return list(map(answers.returned_number, on_network(rpc, assets[0].network, calls)))


def latest_block(rpc: Rpc, network: str) -> answers.Block:
    [latest] = on_network(rpc, network, [("eth_getBlockByNumber", ["latest", False])])
    return answers.block(latest)


def on_network(rpc: Rpc, network: str, calls: Sequence[RpcCall]) -> list[Any]:
    claimed, *results = rpc.batch([("eth_chainId", []), *calls])
    answers.require_network(claimed, network)
    return results


def calldata(selector: str, arguments: Sequence[str]) -> str:
    """Encodes a call whose arguments are one word each, and are given in hex."""
    return selector + "".join(answers.as_word(argument)[2:] for argument in arguments)


def contract_call(
    contract: str, selector: str, arguments: Sequence[str], block: int | None = None
) -> RpcCall:
    call = {"to": contract, "data": calldata(selector, arguments)}
    return "eth_call", [call, "latest" if block is None else hex(block)]


def get_logs(rpc: Rpc, contract: str, topics: Sequence[Any], first: int, last: int) -> Any:
    query = {"address": contract, "topics": topics, "fromBlock": hex(first), "toBlock": hex(last)}
    return rpc.call("eth_getLogs", query)
