"""Reads an x402 challenge, v1 or v2, from a 402's header, its body or both."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict

from guard402.protocol import limits
from guard402.protocol.echoes import redacted
from guard402.protocol.encoding import (
    TooDeep,
    decode_header,
    dump_json,
    encode_header,
    load_json,
    object_at,
    text_at,
)
from guard402.protocol.errors import ChallengeError
from guard402.protocol.option import Option
from guard402.protocol.text import quoted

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


def from_capture(capture: dict[str, Any]) -> Challenge:
    """The challenge that `Challenge.to_capture` saved."""
    header = capture["payment_required_header"]
    return from_documents(header and decode_header(header), capture["body"])


def read_challenge(header: str | None, body: bytes | None) -> Challenge | None:
    """None for a 402 that is not x402. Raises ChallengeError for one that is, but is unusable."""
    try:
        in_body = _read_body(body)
    except ChallengeError:
        if not header:
            raise
        in_body = None
    if not header:
        return from_documents(None, in_body) if in_body else None
    if len(header) > limits.CHALLENGE_HEADER_BYTES:
        raise over_limit(
            f"its {CHALLENGE_HEADER} header is over the limit of "
            f"{limits.CHALLENGE_HEADER_BYTES // limits.KIB} KiB"
        )
    try:
        in_header = _read_header(header)
    except ChallengeError:
        if not in_body:
            raise
        return from_documents(None, in_body)
    return from_documents(in_header, in_body, len(header))


def from_documents(
    header: dict[str, Any] | None, body: dict[str, Any] | None, header_bytes: int = 0
) -> Challenge:
    """A challenge from parsed documents, of which one at least passes `is_challenge`."""
    document = header or body or {}
    options = _options(document)
    return Challenge(
        version=_version(document, in_header=header is not None),
        options=options,
        header=header,
        body=body,
        body_options=_options(body) if header and body else (),
        header_bytes=header_bytes,
    )


def is_challenge(document: Any) -> bool:
    accepts = object_at(document).get("accepts")
    return isinstance(accepts, list) and (
        "x402Version" in document or any("payTo" in object_at(entry) for entry in accepts)
    )


def over_limit(what: str) -> ChallengeError:
    return ChallengeError("challenge-limit", what)


def _unreadable(what: str) -> ChallengeError:
    return ChallengeError("challenge-unreadable", what)


def _read_header(header: str) -> dict[str, Any]:
    try:
        document = decode_header(header)
    except TooDeep as error:
        raise over_limit(str(error)) from None
    except ValueError as error:
        raise _unreadable(f"its {CHALLENGE_HEADER} header cannot be read: {error}") from None
    if not isinstance(document.get("accepts"), list):
        raise _unreadable(f"its {CHALLENGE_HEADER} header has no `accepts` list")
    return document


def _read_body(body: bytes | None) -> dict[str, Any] | None:
    if not body or b"accepts" not in body:
        return None
    try:
        document = load_json(body)
    except TooDeep as error:
        raise over_limit(str(error)) from None
    except ValueError:
        return None
    return object_at(document) if is_challenge(document) else None


def _options(document: dict[str, Any]) -> tuple[Option, ...]:
    accepts = document["accepts"]
    if len(accepts) > limits.OPTIONS:
        raise over_limit(f"it has {len(accepts)} options, over the limit of {limits.OPTIONS}")
    return tuple(Option.read(index, raw) for index, raw in enumerate(accepts))


def _version(document: dict[str, Any], in_header: bool) -> int:
    declared = document.get("x402Version")
    if declared is None:
        v2_shape = any("amount" in object_at(entry) for entry in document["accepts"])
        return 2 if in_header or v2_shape else 1
    if str(declared) not in ("1", "2"):
        raise _unreadable(f"it is x402 version {quoted(declared)}, and only 1 and 2 are known")
    return int(declared)
