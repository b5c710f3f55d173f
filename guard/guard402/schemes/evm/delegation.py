"""Tells whether a payment was rejected because its account has an EIP-7702 delegate.

A token treats such an account as a contract, and asks the delegate instead of recovering the key.
We look only after a rejection. Looking first would cost every plain key a request, and would stop
payments in the tokens that do recover the key.
"""

import re
from contextlib import suppress

from guard402.io.jsonrpc import Rpc
from guard402.model.addresses import checksummed
from guard402.model.assets import Asset
from guard402.model.encoding import decode_header, object_at
from guard402.model.errors import GuardError
from guard402.model.networks import network_name
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Chain
from guard402.schemes.evm.authorization import Authorization
from guard402.schemes.evm.contract_wallets import accepts, code_at
from guard402.schemes.evm.eip712 import TypedData

_DELEGATED = re.compile("ef0100([0-9a-f]{40})")
_FIX = "Remove the delegation in the wallet app that set it, or pay from another account."


def advice(chain: Chain, purchase: Purchase, asset: Asset) -> str:
    """Blocks. It is empty if the account is not to blame, or if the RPCs fail."""
    network = purchase.network
    if chain.covers(network):
        with suppress(GuardError):
            return chain.first_answer(network, lambda rpc: _from_chain(rpc, purchase, asset))
    elif "signature" in (purchase.seller_reason or "").lower():
        return (
            "Tokens refuse the signatures of an account whose EIP-7702 delegate lacks ERC-1271. "
            f"To find out whether this is one, set `rpc` for {network_name(network)}."
        )
    return ""


def _from_chain(rpc: Rpc, purchase: Purchase, asset: Asset) -> str:
    delegated = _DELEGATED.fullmatch(code_at(rpc, purchase.network, purchase.payer))
    if delegated is None:
        return ""
    delegate = checksummed(f"0x{delegated[1]}")
    account = f"{purchase.payer} is an EIP-7702 account that delegates to {delegate}"
    signed = _authorization_in(purchase, asset)
    if signed is None:
        return f"{account}, and cannot pay unless that accepts its signatures (ERC-1271). {_FIX}"
    if accepts(rpc, purchase.payer, *signed):
        return ""
    return (
        f"{account}. That contract does not accept its signature (ERC-1271), so {asset.symbol} "
        f"refuses it. {_FIX}"
    )


def _authorization_in(purchase: Purchase, asset: Asset) -> tuple[TypedData, bytes] | None:
    """The message and the signature that we sent, if they are EIP-3009's in an x402 payment."""
    try:
        payload = object_at(decode_header(purchase.header), "payload")
        sent = payload["authorization"]
    except (ValueError, KeyError):
        return None
    return Authorization.from_json(sent).typed_data(asset), bytes.fromhex(payload["signature"][2:])
