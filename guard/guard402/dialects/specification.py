"""Holds a challenge over HTTP to the x402 specification, as strictly as the official SDKs read it.

A payment never asks this: the guard pays whatever it can read without doubt.
"""

import base64
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from guard402.model.challenge import CHALLENGE_HEADER, Challenge
from guard402.model.encoding import object_at, text_at
from guard402.model.option import Option
from guard402.model.text import quoted


class _Field(NamedTuple):
    kind: type
    is_required: bool = True


_TEXT, _MAYBE_TEXT, _MAYBE_OBJECT = _Field(str), _Field(str, False), _Field(dict, False)
_KINDS = {str: "text", int: "a whole number", dict: "an object", list: "a list"}

_BOTH = {"x402Version": _Field(int), "error": _MAYBE_TEXT}
_CHALLENGE = {1: _BOTH, 2: _BOTH | {"resource": _Field(dict), "extensions": _MAYBE_OBJECT}}
_RESOURCE = {"url": _TEXT, "tags": _Field(list, False)} | dict.fromkeys(
    ("description", "mimeType", "serviceName", "iconUrl"), _MAYBE_TEXT
)
_TERMS = dict.fromkeys(("scheme", "network", "asset", "payTo"), _TEXT)
_TERMS["maxTimeoutSeconds"] = _Field(int)
_OPTION = {
    1: _TERMS
    | {"maxAmountRequired": _TEXT, "resource": _TEXT}
    | {"description": _MAYBE_TEXT, "mimeType": _MAYBE_TEXT}
    | {"outputSchema": _MAYBE_OBJECT, "extra": _MAYBE_OBJECT},
    2: _TERMS | {"amount": _TEXT, "extra": _MAYBE_OBJECT},
}
_OTHER_NAME = {"amount": "maxAmountRequired", "maxAmountRequired": "amount"}


def departures(challenge: Challenge, header: str | None, is_live: bool) -> Iterator[str]:
    """`header` is PAYMENT-REQUIRED as it came. A saved answer may just have left it out."""
    if header:
        yield from _of_header(header, challenge)
    elif is_live and (challenge.version == 2 or challenge.body is None):
        yield f"there is no {CHALLENGE_HEADER} header, and only version 1 may use the body instead"
    document, version = challenge.document, challenge.version
    yield from _of_fields("", document, _CHALLENGE[version])
    if version == 2 and isinstance(document.get("resource"), dict):
        yield from _of_fields("resource.", document["resource"], _RESOURCE)
    for option in challenge.options:
        yield from _of_option(option, version)


def _of_header(header: str, challenge: Challenge) -> Iterator[str]:
    try:
        json.loads(base64.b64decode(header, validate=True).decode())
    except (ValueError, RecursionError):
        yield f"the {CHALLENGE_HEADER} header is not UTF-8 JSON in standard, padded base64"
        return
    if challenge.header is None:  # We fall back on the body, and the SDKs never do.
        yield f"the {CHALLENGE_HEADER} header has no `accepts` list"


def _of_option(option: Option, version: int) -> Iterator[str]:
    place, entry = f"accepts[{option.index}].", object_at(option.raw)
    yield from _of_fields(place, entry, _OPTION[version])
    if version == 2 and entry.get("extra", {}) is None:
        yield f"{place}extra is null, not an object"
    network = text_at(entry, "network")
    if network and (":" in network) != (version == 2):
        wanted = "a CAIP-2 id such as eip155:8453" if version == 2 else "a name such as base"
        yield f"{place}network is {quoted(network)}, where version {version} has {wanted}"
    if text_at(entry, "asset") != option.asset:
        yield f"{place}asset is a CAIP-19 id, not a bare address"
    if option.timeout is not None and option.timeout <= 0:
        yield f"{place}maxTimeoutSeconds is not above zero"


def _of_fields(place: str, document: dict[str, Any], fields: dict[str, _Field]) -> Iterator[str]:
    for name, field in fields.items():
        value = document.get(name)
        if value is None and field.is_required:
            other = _OTHER_NAME.get(name)
            hint = f" ({other} is the other version's name)" if other in document else ""
            yield f"{place}{name} is missing{hint}"
        elif value is not None and not _is_of_kind(value, field.kind):
            yield f"{place}{name} is not {_KINDS[field.kind]}"


def _is_of_kind(value: Any, kind: type) -> bool:
    if kind is int and isinstance(value, float):
        return value.is_integer()
    if kind is list and isinstance(value, list):
        return all(isinstance(entry, str) for entry in value)
    return type(value) is kind
