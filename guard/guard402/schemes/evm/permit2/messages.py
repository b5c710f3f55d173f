"""The two EIP-712 messages of a Permit2 payment: the transfer, and the token's own permit."""

from collections.abc import Iterable
from typing import Any

from guard402.model.addresses import checksummed
from guard402.model.networks import chain_id
from guard402.purchase.ports import Order
from guard402.schemes.evm import eip712
from guard402.schemes.evm.eip712 import TypedData
from guard402.schemes.evm.permit2.contracts import PERMIT2

_TRANSFER = (
    ("permitted", "TokenPermissions"),
    ("spender", "address"),
    ("nonce", "uint256"),
    ("deadline", "uint256"),
    ("witness", "Witness"),
)
_TOKEN_PERMISSIONS = (("token", "address"), ("amount", "uint256"))
_PERMIT = (
    ("owner", "address"),
    ("spender", "address"),
    ("value", "uint256"),
    ("nonce", "uint256"),
    ("deadline", "uint256"),
)


def transfer(order: Order, spender: str, parties: dict[str, str]) -> TypedData:
    """Lets `spender` move the quote's amount once. `parties` are the witness's addresses."""
    asset = order.quote.asset
    witness = {role: checksummed(address) for role, address in parties.items()}
    message = {
        "permitted": {"token": checksummed(asset.address), "amount": order.quote.amount},
        "spender": spender,
        "nonce": int(order.nonce, 16),
        "deadline": order.valid_until,
        # As under EIP-3009, the signature's number keeps it different from the purchase's others.
        "witness": witness | {"validAfter": order.number},
    }
    return typed_transfer(asset.network, witness, message)


def typed_transfer(network: str, roles: Iterable[str], message: dict[str, Any]) -> TypedData:
    """`roles` names the addresses in the message's witness, in their order."""
    domain = {"name": "Permit2", "chainId": chain_id(network), "verifyingContract": PERMIT2}
    structs = (
        ("PermitWitnessTransferFrom", _TRANSFER),
        ("TokenPermissions", _TOKEN_PERMISSIONS),
        ("Witness", (*((role, "address") for role in roles), ("validAfter", "uint256"))),
    )
    return eip712.typed_data(domain, structs, message)


def permit(order: Order, owner: str) -> TypedData:
    """Sets the owner's allowance for Permit2 to exactly the quote's amount (EIP-2612)."""
    message = {
        "owner": owner,
        "spender": PERMIT2,
        "value": order.quote.amount,
        "nonce": order.permit_nonce,
        "deadline": order.valid_until,
    }
    domain = eip712.token_domain(order.quote.asset)
    return eip712.typed_data(domain, (("Permit", _PERMIT),), message)


def as_sent(message: dict[str, Any]) -> dict[str, Any]:
    """x402 writes a message's numbers as decimal strings."""
    return {k: as_sent(v) if isinstance(v, dict) else str(v) for k, v in message.items()}
