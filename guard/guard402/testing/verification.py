"""The sandbox seller's checks of a payment, as a facilitator would make them."""

import time
from typing import Any

from eth_keys.datatypes import Signature
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from guard402.model.addresses import checksummed
from guard402.model.assets import Asset
from guard402.model.encoding import decode_header, object_at
from guard402.model.networks import canonical_network
from guard402.model.option import METERED
from guard402.schemes.evm.authorization import Authorization
from guard402.schemes.evm.permit2.contracts import SPENDERS, UPTO
from guard402.schemes.evm.permit2.messages import typed_transfer

FACILITATOR = "0x0000000000000000000000000000000000000402"

# The official facilitators' reason for each fault, under `exact` and under `upto`.
_REASONS = {
    "signature": ("invalid_exact_evm_payload_signature", "invalid_permit2_signature"),
    "payee": ("invalid_exact_evm_payload_recipient_mismatch", "invalid_permit2_recipient_mismatch"),
    "amount": ("invalid_exact_evm_payload_authorization_value_mismatch", "permit2_amount_mismatch"),
    "early": ("invalid_exact_evm_payload_authorization_valid_after", "permit2_not_yet_valid"),
    "late": ("invalid_exact_evm_payload_authorization_valid_before", "permit2_deadline_expired"),
    "used": ("invalid_exact_evm_nonce_already_used", "invalid_upto_evm_transaction_failed"),
}


class Rejected(Exception):
    """A facilitator would reject the payment. The message is the x402 specification's reason."""


def rejected_for(fault: str, scheme: str) -> Rejected:
    return Rejected(_REASONS[fault][scheme == METERED])


def signed_authorization(header: str, version: int, scheme: str, asset: Asset) -> Authorization:
    """Returns the authorization in `header`. Raises Rejected unless it is signed for `asset`."""
    try:
        payment = decode_header(header)
        read = _permit2_transfer if scheme == METERED else _eip3009_transfer
        authorization, digest = read(payment["payload"], asset)
        signature = bytes.fromhex(payment["payload"]["signature"].removeprefix("0x"))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise Rejected("invalid_payload") from None
    if payment.get("x402Version") != version:
        raise Rejected("invalid_x402_version")
    terms = payment if version == 1 else object_at(payment, "accepted")
    if terms.get("scheme") != scheme:
        raise Rejected("invalid_scheme")
    if canonical_network(str(terms.get("network"))) != asset.network:
        raise Rejected("invalid_network")
    if _signer_of(digest, signature) != authorization.payer.lower():
        raise rejected_for("signature", scheme)
    return authorization


def check_terms(authorization: Authorization, scheme: str, pay_to: str, amount: int) -> None:
    """Raises Rejected if the payee or the amount is wrong, or the authorization is not current."""
    if authorization.payee.lower() != pay_to.lower():
        raise rejected_for("payee", scheme)
    if authorization.value != amount:
        raise rejected_for("amount", scheme)
    if time.time() <= authorization.valid_after:
        raise rejected_for("early", scheme)
    if time.time() >= authorization.valid_before:
        raise rejected_for("late", scheme)


def _eip3009_transfer(payload: dict[str, Any], asset: Asset) -> tuple[Authorization, bytes]:
    authorization = Authorization.from_json(payload["authorization"])
    return authorization, authorization.digest(asset)


def _permit2_transfer(payload: dict[str, Any], asset: Asset) -> tuple[Authorization, bytes]:
    """The terms of an `upto` payment, whose value is its ceiling, and the digest to be signed."""
    fields = payload["permit2Authorization"]
    permitted, witness = fields["permitted"], fields["witness"]
    for named, ours, reason in (
        (fields["spender"], SPENDERS[UPTO], "invalid_permit2_spender"),
        (permitted["token"], asset.address, "permit2_token_mismatch"),
        (witness["facilitator"], FACILITATOR, "upto_facilitator_mismatch"),
    ):
        if named.lower() != ours.lower():
            raise Rejected(reason)
    authorization = Authorization(
        payer=checksummed(fields["from"]),
        payee=witness["to"],
        value=int(permitted["amount"]),
        valid_after=int(witness["validAfter"]),
        valid_before=int(fields["deadline"]),
        nonce=f"0x{int(fields['nonce']):064x}",
    )
    return authorization, typed_transfer(asset.network, ("to", "facilitator"), fields).digest


def _signer_of(digest: bytes, signature: bytes) -> str | None:
    if signature[64:] not in (b"\x1b", b"\x1c"):
        return None
    try:
        recoverable = Signature(signature[:64] + bytes([signature[64] - 27]))
        return str(recoverable.recover_public_key_from_msg_hash(digest).to_address())
    except (BadSignature, ValidationError):
        return None
