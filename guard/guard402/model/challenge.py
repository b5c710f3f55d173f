"""An x402 challenge, v1 or v2: what a seller's 402 asks to be paid."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from guard402.model.encoding import dump_json, encode_header, object_at, text_at
from guard402.model.option import Option
from guard402.model.redaction import redacted

CHALLENGE_HEADER = "PAYMENT-REQUIRED"
SIGN_IN = "sign-in-with-x"  # the name of an extension
SIGN_IN_HEADER = "SIGN-IN-WITH-X"

# The rest of a 402's body is the seller's own, and may repeat parts of the request.
_PROTOCOL_KEYS = ("x402Version", "resource", "accepts", "extensions", "description", "memo")


class Challenge(BaseModel):
    """What a seller asks to be paid.

    If both the header and the body hold a challenge, the header's is used, and the body's is only
    compared with it.
    """

    model_config = ConfigDict(frozen=True)

    version: int
    options: tuple[Option, ...]
    header: Any = None  # the decoded header, if it holds a challenge
    body: Any = None  # the parsed body, if it holds a challenge
    body_options: tuple[Option, ...] = ()  # set only if both the header and the body hold one
    header_bytes: int = 0

    @property
    def document(self) -> dict[str, Any]:
        return object_at(self.header or self.body)

    @property
    def extensions(self) -> dict[str, Any]:
        return object_at(self.document, "extensions")

    @property
    def only_asks_to_sign_in(self) -> bool:
        return not self.options and SIGN_IN in self.extensions

    @cached_property
    def bazaar_digest(self) -> bytes:
        """The hash of the Bazaar declaration.

        It is cached, because every option shares the declaration, which may be as large as the
        body.
        """
        return hashlib.sha256(dump_json(self.extensions.get("bazaar")).encode()).digest()

    @cached_property
    def last_checks(self) -> dict[object, Any]:
        """Where a guard keeps its latest checks, so that they go when this challenge does."""
        return {}

    @property
    def error(self) -> str:
        return text_at(self.document, "error")

    def resource_url(self, option: Option) -> str:
        return (
            text_at(object_at(self.document, "resource"), "url")
            or text_at(object_at(option.raw), "resource")
            or text_at(self.document, "resource")
        )

    def description(self, option: Option) -> str:
        return text_at(object_at(self.document, "resource"), "description") or text_at(
            object_at(option.raw), "description"
        )

    def without(self, secrets: Sequence[str]) -> "Challenge":
        """Returns a copy with `secrets` cut out of the description.

        The description is stored, so it must hold no secrets. Changing it is safe, because no
        seller compares it with the one that it sent.
        """
        if not secrets:
            return self
        cut = {name: _without(getattr(self, name), secrets) for name in ("header", "body")}
        return self.model_copy(update=cut)

    def to_capture(self) -> dict[str, Any]:
        """Returns the form that is saved, with only the protocol's own fields.

        `from_capture` in `dialects/challenge.py` reads it back.
        """
        return {
            "status": 402,
            "body": self.body and _protocol_fields(self.body),
            "payment_required_header": self.header and encode_header(_protocol_fields(self.header)),
        }


def _without(document: Any, secrets: Sequence[str]) -> Any:
    resource = object_at(document, "resource")
    if not (description := text_at(resource, "description")):
        return document
    return document | {"resource": resource | {"description": redacted(description, secrets)}}


def _protocol_fields(document: dict[str, Any]) -> dict[str, Any]:
    return {key: document[key] for key in _PROTOCOL_KEYS if key in document}
