"""What a facilitator and a token contract would check in a payment header."""

import time
from typing import Any

from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from guard402.model.assets import Asset
from guard402.model.encoding import decode_header, object_at
from guard402.model.networks import canonical_network
from guard402.schemes.evm.authorization import Authorization


class Rejected(Exception):
    """Its text is the reason, as the x402 specification spells it."""


def signed_authorization(header: str, version: int, asset: Asset) -> Authorization:
    """The authorization in `header`, if its payer signed it for this token."""
    try:
        payment = decode_header(header)
        authorization = _authorization(object_at(payment, "payload", "authorization"))
        signature = bytes.fromhex(payment["payload"]["signature"].removeprefix("0x"))
        digest = authorization.digest(asset)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise Rejected("invalid_payload") from None
    if payment.get("x402Version") != version:
        raise Rejected("invalid_x402_version")
    terms = payment if version == 1 else object_at(payment, "accepted")
    if terms.get("scheme") != "exact":
        raise Rejected("invalid_scheme")
    if canonical_network(str(terms.get("network"))) != asset.network:
        raise Rejected("invalid_network")
    if _signer_of(digest, signature) != authorization.payer.lower():
        raise Rejected("invalid_exact_evm_payload_signature")
    return authorization


def check_terms(authorization: Authorization, pay_to: str, amount: int) -> None:
    if authorization.payee.lower() != pay_to.lower():
        raise Rejected("invalid_exact_evm_payload_recipient_mismatch")
    if authorization.value != amount:
        raise Rejected("invalid_exact_evm_payload_authorization_value_mismatch")
    if time.time() <= authorization.valid_after:
        raise Rejected("invalid_exact_evm_payload_authorization_valid_after")
    if time.time() >= authorization.valid_before:
        raise Rejected("invalid_exact_evm_payload_authorization_valid_before")


def _authorization(fields: dict[str, Any]) -> Authorization:
    return Authorization(
        payer=fields["from"],
        payee=fields["to"],
        value=int(fields["value"]),
        valid_after=int(fields["validAfter"]),
        valid_before=int(fields["validBefore"]),
        nonce=f"0x{int(fields['nonce'], 16):064x}",  # One spelling, so it is charged once.
    )


def _signer_of(digest: bytes, signature: bytes) -> str | None:
    if signature[64:] not in (b"\x1b", b"\x1c"):
        return None
    try:
        recoverable = Signature(signature[:64] + bytes([signature[64] - 27]))
        return str(recoverable.recover_public_key_from_msg_hash(digest).to_address())
    except (BadSignature, ValidationError):
        return None
