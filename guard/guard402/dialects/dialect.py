"""The dialect seam: all that guard402 needs from one wire format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from guard402.io.body import Body
from guard402.model.challenge import Challenge
from guard402.model.option import Option
from guard402.purchase.ports import PaymentWriter, Receipt


@dataclass(frozen=True, slots=True)
class Reply:
    """A seller's answer, whichever library received it."""

    status: int  # for a tool result: 200 for content, and 500 for anything else
    fields: Mapping[str, Any]  # HTTP headers, looked up in any case, or a tool result's `_meta`
    body: Body = field(default_factory=Body)  # read only for a 402
    error_documents: Sequence[dict[str, Any]] = ()  # the JSON objects in a tool's error


class Narrowed(NamedTuple):
    """How to rewrite a challenge so that it offers one option."""

    fields: Mapping[str, str | None]  # None removes a field
    content: bytes


class Dialect(PaymentWriter, Protocol):
    """One version of a payment protocol, over one transport. It also writes payments."""

    def read_challenge(self, reply: Reply) -> Challenge | None:
        """None if the reply has no challenge in this dialect. Raises ChallengeError."""

    def payment_fields(self, payment: str) -> Mapping[str, Any]:
        """The fields that carry what `write_payment` wrote."""

    def carries_payment(self, fields: Mapping[str, Any]) -> bool:
        """Whether a request with these fields pays already."""

    def read_receipt(self, reply: Reply) -> Receipt | None: ...

    def read_rejection(self, reply: Reply) -> str | None:
        """The seller's reason, perhaps empty, if it answers a payment by asking again."""

    def narrow(self, reply: Reply, challenge: Challenge, option: Option) -> Narrowed:
        """Cuts the challenge down to the one option that another client may sign."""


def find_challenge(dialects: Iterable[Dialect], reply: Reply) -> tuple[Dialect, Challenge] | None:
    """The first dialect that reads a challenge in the reply. Raises ChallengeError."""
    for dialect in dialects:
        if challenge := dialect.read_challenge(reply):
            return dialect, challenge
    return None
