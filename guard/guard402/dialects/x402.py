"""The documents of x402 v1 and v2, which HTTP and MCP carry alike: payment, receipt and offer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from guard402.dialects.dialect import Reply
from guard402.dialects.echo import header_with_echo, route_binding, without_approval
from guard402.dialects.reason import Remark, joined, new_remarks, reason_among, remarks_in
from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.encoding import encode_header, object_at, text_at
from guard402.model.errors import ChallengeError
from guard402.model.option import Option
from guard402.model.text import excerpt
from guard402.purchase.ports import Receipt, Signature

# Sellers draw these anew for each quote, and do not match them against our echo.
_UNMATCHED = ("recentBlockhash", "lastValidBlockHeight")
_HEADER_MISSING = re.compile(
    r"(?i)(x-payment|payment-signature)\W+(header )?(is )?(required|missing)"
    r"|(missing|no) (required )?\W?(x-payment|payment-signature)"
)


class X402(ABC):
    """What the x402 dialects share. A subclass adds one transport."""

    transport: str

    def __init__(self, version: int) -> None:
        self.id = f"x402-v{version}-{self.transport}"
        self._version = version

    def write_payment(
        self, challenge: Challenge, option: Option, signature: Signature, payment_id: str
    ) -> str:
        """Returns the payment document, in base64."""
        if self._version == 1:
            # The network goes back as the seller spelt it.
            terms = {"scheme": option.scheme, "network": option.raw["network"]}
            return encode_header({"x402Version": 1, **terms, "payload": signature.payload})
        payment = {"x402Version": 2, "accepted": option.raw, "payload": signature.payload}
        return header_with_echo(payment, challenge, option, payment_id, signature.extensions)

    def required_nonce(self, challenge: Challenge, option: Option, payment_id: str) -> str | None:
        binding = route_binding(challenge, option, payment_id) if self._version == 2 else None
        return binding.nonce if binding else None

    def offer_digest(self, option: Option) -> str:
        extra = {key: value for key, value in option.extra.items() if key not in _UNMATCHED}
        return digest(self._version, object_at(option.raw) | {"extra": extra})

    def read_reason(self, reply: Reply, paywall: Reply) -> str:
        return reason_among(self._remarks(reply), self._remarks(paywall))

    def overlooked_payment(self, reply: Reply, paywall: Reply) -> bool:
        if not self.is_rejection(reply) or self.read_receipt(reply):
            return False
        remarks, usual = self._remarks(reply), self._remarks(paywall)
        if new := new_remarks(remarks, usual):
            return any(_HEADER_MISSING.search(remark.text) for remark in new)
        return not new_remarks(usual, remarks) and self._prices(reply) == self._prices(paywall)

    @abstractmethod
    def is_rejection(self, reply: Reply) -> bool: ...

    @abstractmethod
    def read_receipt(self, reply: Reply) -> Receipt | None: ...

    @abstractmethod
    def _any_challenge(self, reply: Reply) -> Challenge | None:
        """In either version. Raises ChallengeError."""

    @abstractmethod
    def _documents(self, reply: Reply) -> Iterable[Any]:
        """The JSON and the plain text in which a reason may stand."""

    def _remarks(self, reply: Reply) -> list[Remark]:
        return remarks_in(self._documents(reply))

    def _prices(self, reply: Reply) -> list[int | None] | None:
        try:
            challenge = self._any_challenge(reply)
        except ChallengeError:
            return None
        return [option.amount for option in challenge.options] if challenge else None

    def _if_ours(self, challenge: Challenge | None) -> Challenge | None:
        return challenge if challenge and challenge.version == self._version else None


def receipt_from(document: dict[str, Any]) -> Receipt:
    is_success = document.get("success") is True
    reasons = [] if is_success else remarks_in([document])
    reason = joined(remark.text for remark in reasons if remark.is_reason)
    return Receipt(
        success=is_success,
        transaction=excerpt(text_at(document, "transaction"), 128),
        reason=reason,
    )


def narrowed_header(challenge: Challenge, option: Option | None) -> dict[str, Any] | None:
    return _narrowed(challenge.header, [option] if option else []) if challenge.header else None


def narrowed_body(challenge: Challenge, option: Option | None) -> dict[str, Any] | None:
    if not challenge.body:
        return None
    if option is None:
        return _narrowed(challenge.body, [])
    if not challenge.header:
        return _narrowed(challenge.body, [option])
    # A v1 client reads the body even beside a header, so only the same terms may stay there.
    terms = option.key, option.amount, option.payee
    twins = [t for t in challenge.body_options if (t.key, t.amount, t.payee) == terms]
    return _narrowed(challenge.body, twins[:1])


def _narrowed(document: dict[str, Any], options: list[Option]) -> dict[str, Any]:
    narrowed = document | {"accepts": [option.raw for option in options]}
    if extensions := object_at(document, "extensions"):
        narrowed["extensions"] = without_approval(extensions)
    return narrowed
