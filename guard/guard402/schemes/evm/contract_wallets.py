"""Asks a contract wallet whether a signature is its own (ERC-1271), deployed or not (ERC-6492).

The RPC sees the digest and the signature. It cannot cash them, since it never learns the nonce.
"""

import re
from typing import Any, NamedTuple

from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError

from guard402.io.jsonrpc import Rpc, RpcError, RpcRefusal
from guard402.model import reasons
from guard402.model.errors import GuardError
from guard402.model.networks import EVM, network_name
from guard402.purchase.ports import Chain
from guard402.schemes.evm.eip712 import TypedData
from guard402.schemes.evm.queries import on_network

_MULTICALL3 = "0xcA11bde05977b3631167028862bE2a173976CA11"
_TRY_AGGREGATE = bytes.fromhex("bce38bd7")
_IS_VALID_SIGNATURE = bytes.fromhex("1626ba7e")
_YES = _IS_VALID_SIGNATURE.ljust(32, b"\0")  # A wallet accepts by returning the selector.
_ERC6492_SUFFIX = bytes.fromhex("6492" * 16)
_REVERTED = (3, -32000, -32015)  # the error codes that nodes give a call that reverts
_HEX = re.compile(r"0x[0-9a-fA-F]*")


class _Deployment(NamedTuple):
    factory: str
    calldata: bytes


def confirmed(chain: Chain | None, wallet: str, typed: TypedData, signature: bytes) -> bytes:
    """Returns the signature to send. Blocks, and raises GuardError unless the wallet accepts it.

    One RPC's yes is enough: a false one only lets out a signature that the token will refuse.
    """
    network = f"{EVM}:{typed.domain['chainId']}"
    problem = f"the signer's signature does not recover to its address {wallet}"
    if chain is None or not chain.covers(network):
        name = network_name(network)
        fix = f"If that is a contract wallet, set `rpc` for {name}, so that it can be asked."
        raise GuardError(
            reasons.SIGNER_FAILED.slug, problem, f"{fix} Otherwise check the signer's key."
        )
    deployment, inner = _unwrapped(signature)

    def ask(rpc: Rpc) -> bytes:
        if code_at(rpc, network, wallet):
            if accepts(rpc, wallet, typed, inner):
                return inner  # Tokens know nothing of the wrapper, and it is no longer needed.
        elif deployment is None:
            raise RpcError("it shows no contract at that address")
        elif _would_accept(rpc, wallet, _question(typed, inner), deployment):
            return signature
        # This passes the question to the next RPC, which may have a later block.
        raise RpcError("it shows that the wallet rejects the signature")

    try:
        return chain.first_answer(network, ask)
    except GuardError as error:
        message = f"{problem}, and no RPC confirms it as a contract wallet's: {error.message}"
        fix = "Check the signer and the `rpc` setting, then try again."
        raise GuardError(reasons.SIGNER_FAILED.slug, message, fix) from None


def code_at(rpc: Rpc, network: str, address: str) -> str:
    """The account's code in lower-case hex, without 0x."""
    [code] = on_network(rpc, network, [("eth_getCode", [address, "latest"])])
    return _hex(code)


def accepts(rpc: Rpc, wallet: str, typed: TypedData, signature: bytes) -> bool:
    """Asks in the name of the contract that will, since some wallets answer by who is asking."""
    data = f"0x{_question(typed, signature).hex()}"
    call = {"from": typed.domain["verifyingContract"], "to": wallet, "data": data}
    try:
        return _hex(rpc.call("eth_call", call, "latest")).startswith(_YES.hex())
    except RpcRefusal as refusal:
        if refusal.number in _REVERTED:
            return False
        raise


def _would_accept(rpc: Rpc, wallet: str, question: bytes, deployment: _Deployment) -> bool:
    """Deploys the wallet and asks it, in one call that changes nothing on the chain."""
    calls = encode(["bool", "(address,bytes)[]"], [False, [deployment, (wallet, question)]])
    call = {"to": _MULTICALL3, "data": f"0x{(_TRY_AGGREGATE + calls).hex()}"}
    results = _hex(rpc.call("eth_call", call, "latest"))
    if not results:
        raise RpcError("it has no Multicall3 contract, which an undeployed wallet needs")
    # The last call's success and its return value are what the encoding ends with.
    return results.endswith(encode(["bool", "bytes"], [True, _YES]).hex())


def _question(typed: TypedData, signature: bytes) -> bytes:
    return _IS_VALID_SIGNATURE + encode(["bytes32", "bytes"], [typed.digest, signature])


def _unwrapped(signature: bytes) -> tuple[_Deployment | None, bytes]:
    """How to deploy the wallet, if the signature says, and the signature that the wallet takes."""
    if not signature.endswith(_ERC6492_SUFFIX):
        return None, signature
    try:
        factory, calldata, inner = decode(["address", "bytes", "bytes"], signature[:-32])
    except (DecodingError, OverflowError):
        raise reasons.SIGNER_FAILED.error("the signer's ERC-6492 signature is malformed") from None
    return _Deployment(factory, calldata), inner


def _hex(result: Any) -> str:
    if not (isinstance(result, str) and _HEX.fullmatch(result)):
        raise RpcError("it gave a malformed call result")
    return result[2:].lower()
