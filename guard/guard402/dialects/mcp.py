"""x402 over MCP: a challenge in a tool's error, and the rest in `_meta`."""

from collections.abc import Mapping
from typing import Any

from guard402.dialects.challenge import is_challenge, read_challenge, too_large
from guard402.dialects.dialect import Narrowed, Reply
from guard402.dialects.x402 import X402, narrowed_body, receipt_from
from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import decode_header, dump_json, object_at
from guard402.model.errors import ChallengeError
from guard402.model.option import Option
from guard402.purchase.ports import Receipt

_PAYMENT_KEY = "x402/payment"
_RECEIPT_KEY = "x402/payment-response"


class OverMcp(X402):
    transport = "mcp"

    def read_challenge(self, reply: Reply) -> Challenge | None:
        return self._if_ours(_challenge_in(reply))

    def payment_fields(self, payment: str) -> Mapping[str, Any]:
        return {_PAYMENT_KEY: decode_header(payment)}

    def carries_payment(self, fields: Mapping[str, Any]) -> bool:
        return _PAYMENT_KEY in fields

    def read_receipt(self, reply: Reply) -> Receipt | None:
        # A failed settlement looks like a new challenge, and has its receipt inside.
        places = [reply.fields, *reply.error_documents]
        found = next(filter(None, (object_at(place, _RECEIPT_KEY) for place in places)), None)
        return receipt_from(found) if found else None

    def read_rejection(self, reply: Reply) -> str | None:
        try:
            challenge = _challenge_in(reply)
        except ChallengeError:
            return ""
        return challenge.error if challenge else None

    def narrow(self, reply: Reply, challenge: Challenge, option: Option) -> Narrowed:
        return Narrowed({}, dump_json(narrowed_body(challenge, option) or {}).encode())


def _challenge_in(reply: Reply) -> Challenge | None:
    for document in reply.error_documents:
        if "x402_version" in document:  # The official Python client pays this spelling too.
            document = {"x402Version": document["x402_version"]} | document
        if is_challenge(document):
            content = dump_json(document).encode()
            if len(content) > limits.CHALLENGE_BODY_BYTES:
                raise too_large()
            return read_challenge(None, content)
    return None
