"""Reads an x402 challenge, v1 or v2, from a 402's header, its body or both."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from guard402.model.encoding import (
    dump_json,
    encode_header,
    object_at,
    text_at,
)
from guard402.model.option import Option
from guard402.model.redaction import redacted

CHALLENGE_HEADER = "PAYMENT-REQUIRED"

# The rest of a 402's body is the seller's own, and may repeat parts of the request.
_PROTOCOL_KEYS = ("x402Version", "resource", "accepts", "extensions", "description", "memo")


class Challenge(BaseModel):
    """What a seller asks. The header leads; a body beside it is only compared with it."""

    model_config = ConfigDict(frozen=True)

    version: int
    options: tuple[Option, ...]
    header: Any = None  # the decoded header, if it holds a challenge
    body: Any = None  # the parsed body, likewise
    body_options: tuple[Option, ...] = ()  # only when both hold one
    header_bytes: int = 0

    @property
    def document(self) -> dict[str, Any]:
        return object_at(self.header or self.body)

    @property
    def extensions(self) -> dict[str, Any]:
        return object_at(self.document, "extensions")

    @cached_property
    def bazaar_digest(self) -> bytes:
        """Kept, since every option shares the declaration, and it may fill the body."""
        return hashlib.sha256(dump_json(self.extensions.get("bazaar")).encode()).digest()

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
        """With `secrets` cut from the description, which is stored and which no seller matches."""
        if not secrets:
            return self
        cut = {name: _without(getattr(self, name), secrets) for name in ("header", "body")}
        return self.model_copy(update=cut)

    def to_capture(self) -> dict[str, Any]:
        """The saved form, cut to the protocol's own fields. `from_capture` reads it back."""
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
