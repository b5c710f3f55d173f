"""The payment that we send, and the receipt that comes back."""

from typing import Any

from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import decode_header, encode_header, object_at, text_at
from guard402.model.option import Option
from guard402.model.text import excerpt
from guard402.purchase.ports import Receipt

PAYMENT_HEADERS = {1: "X-PAYMENT", 2: "PAYMENT-SIGNATURE"}
RECEIPT_HEADERS = ("PAYMENT-RESPONSE", "X-PAYMENT-RESPONSE")
_IDENTIFIER = "payment-identifier"


def payment_header(
    challenge: Challenge, option: Option, payload: dict[str, Any], payment_id: str
) -> str:
    if challenge.version == 1:
        # The network goes back as the seller spelt it.
        terms = {"scheme": option.scheme, "network": option.raw["network"]}
        return encode_header({"x402Version": 1, **terms, "payload": payload})
    payment = {"x402Version": 2, "accepted": option.raw, "payload": payload}
    identifier = _identifier(challenge, payment_id)
    echo = {
        "resource": _resource(challenge),
        "extensions": challenge.extensions | identifier,
    }
    header = encode_header(payment | {key: value for key, value in echo.items() if value})
    if len(header) <= limits.ECHO_HEADER_BYTES:
        return header
    # The echo is optional, and a server can often send a larger header than it will accept.
    return encode_header(payment | ({"extensions": identifier} if identifier else {}))


def _resource(challenge: Challenge) -> dict[str, Any]:
    resource = object_at(challenge.document, "resource")
    if len(text_at(resource, "description")) <= limits.DESCRIPTION_CHARACTERS:
        return resource
    return {key: value for key, value in resource.items() if key != "description"}


def _identifier(challenge: Challenge, payment_id: str) -> dict[str, Any]:
    if _IDENTIFIER not in challenge.extensions:
        return {}
    declared = object_at(challenge.extensions, _IDENTIFIER)
    return {_IDENTIFIER: declared | {"info": object_at(declared, "info") | {"id": payment_id}}}


def receipt_from(document: dict[str, Any]) -> Receipt:
    return Receipt(
        success=document.get("success") is True,
        transaction=excerpt(text_at(document, "transaction"), 128),
        reason=excerpt(text_at(document, "errorReason"), 200),
    )


def read_receipt(header: str | None) -> Receipt | None:
    try:
        return receipt_from(decode_header(header)) if header else None
    except ValueError:
        return None
