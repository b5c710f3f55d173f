"""x402 over HTTP: a challenge in a 402's header or body, and the rest in headers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from guard402.dialects.challenge import (
    OTHER_CHALLENGE_HEADER,
    challenge_header,
    over_limit,
    read_challenge,
    too_large,
)
from guard402.dialects.dialect import Narrowed, Reply
from guard402.dialects.reason import body_document
from guard402.dialects.x402 import X402, narrowed_body, narrowed_header, receipt_from
from guard402.io.body import Body
from guard402.model import limits
from guard402.model.challenge import CHALLENGE_HEADER, Challenge
from guard402.model.encoding import decode_header, dump_json, encode_header
from guard402.model.option import Option
from guard402.purchase.ports import Receipt

PAYMENT_HEADERS = {1: "X-PAYMENT", 2: "PAYMENT-SIGNATURE"}
RECEIPT_HEADERS = {2: "PAYMENT-RESPONSE", 1: "X-PAYMENT-RESPONSE"}  # in the order that we look
_REASON_HEADER = re.compile(r"(?i)(error|reason|message)s?(-(code|description|details?))?$")
_ERROR_DESCRIPTION = re.compile(r'error_description="([^"]*)"')
# Most sellers send the same bytes each time. Only small challenges are kept, to bound the memory.
_REMEMBERED_BYTES = 16 * limits.KIB
_read_again = lru_cache(maxsize=64)(read_challenge)


class OverHttp(X402):
    transport = "http"

    def read_challenge(self, reply: Reply) -> Challenge | None:
        header, body = challenge_header(reply.fields, reply.body.content), reply.body
        if body.problem is None and len(header or "") + len(body.content) <= _REMEMBERED_BYTES:
            return self._if_ours(_read_again(header, body.content))
        return self._if_ours(challenge_in(reply.fields, body))

    def payment_fields(self, payment: str) -> Mapping[str, Any]:
        return {PAYMENT_HEADERS[self._version]: payment}

    def payment_forms(self, payment: str, paywall: Reply) -> Sequence[Mapping[str, Any]]:
        # Some sellers read only the other version's name. Both at once would double the size.
        usual = self.payment_fields(payment)
        return [usual, *({name: payment} for name in PAYMENT_HEADERS.values() if name not in usual)]

    def carries_payment(self, fields: Mapping[str, Any]) -> bool:
        return PAYMENT_HEADERS[self._version] in fields

    def read_receipt(self, reply: Reply) -> Receipt | None:
        # Sellers mix the versions' names.
        header = next(filter(None, map(reply.fields.get, RECEIPT_HEADERS.values())), None)
        try:
            return receipt_from(decode_header(header)) if header else None
        except ValueError:
            return None

    def is_rejection(self, reply: Reply) -> bool:
        return rejects_payment(reply.status, reply.fields)

    def narrow(self, reply: Reply, challenge: Challenge, option: Option | None) -> Narrowed:
        header, document = narrowed_header(challenge, option), narrowed_body(challenge, option)
        content = reply.body.content
        if document:
            content = dump_json(document).encode()
        elif reply.body.problem or b"accepts" in content:
            content = b"{}"  # It might hold options that we could not read.
        encoded = encode_header(header) if header else None
        other = encoded if OTHER_CHALLENGE_HEADER in reply.fields else None
        return Narrowed({CHALLENGE_HEADER: encoded, OTHER_CHALLENGE_HEADER: other}, content)

    def _any_challenge(self, reply: Reply) -> Challenge | None:
        return challenge_in(reply.fields, reply.body)

    def _documents(self, reply: Reply) -> Iterator[Any]:
        with suppress(ValueError):
            yield decode_header(challenge_header(reply.fields, reply.body.content) or "")
        for name, value in reply.fields.items():
            if _REASON_HEADER.search(name):
                try:
                    yield decode_header(value)
                except ValueError:
                    yield value
        yield from _ERROR_DESCRIPTION.findall(reply.fields.get("www-authenticate", ""))
        yield body_document(reply.body)


def rejects_payment(status: int, headers: Mapping[str, Any]) -> bool:
    """The official TypeScript seller answers a short Permit2 allowance with a 412."""
    return status == 402 or (status == 412 and CHALLENGE_HEADER in headers)


def challenge_in(headers: Mapping[str, Any], body: Body) -> Challenge | None:
    """None for a 402 that is not x402. Raises ChallengeError. A good header needs no body."""
    header = challenge_header(headers, body.content)
    if header or body.problem is None:
        return read_challenge(header, None if body.problem else body.content)
    content_type = headers.get("content-type", "json").lower()
    if "json" not in content_type and not body.content.lstrip().startswith(b"{"):
        return None  # A long or slow page, which was never going to be a challenge.
    if body.problem == "too_large":
        raise too_large()
    if body.problem == "too_slow":
        seconds = limits.CHALLENGE_READ_SECONDS
        raise over_limit(f"its 402 body missed the deadline: {seconds:g} s, or the read timeout")
    return None
