"""Reads, normalises and grades the eight fields that a diff compares in the first option.

This follows published criteria to the letter, so it differs from `Option`: only ten network slugs
are mapped to ids, and addresses are compared byte for byte.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from guard402.model import limits
from guard402.model.diff_criteria import COMPARED_SLUGS, TOKEN_ACCOUNT_KEYS
from guard402.model.encoding import dump_json, object_at
from guard402.policy.drift.pair import HeaderAndBody, first_option
from guard402.policy.drift.terms import memo_form

PRINTED_CHARACTERS = 512

Grade = Literal["SAME", "CHANGED", "PRESENT-ONLY-IN-FIRST", "PRESENT-ONLY-IN-SECOND", "UNPARSEABLE"]


class _Value(NamedTuple):
    """One field of one challenge. With a problem, `value` shows what was there."""

    value: str | None = None
    problem: Literal["malformed", "divergent"] | None = None


@dataclass(frozen=True, slots=True)
class FieldDiff:
    grade: Grade
    old: str | None
    new: str | None
    moved: bool  # false for a field that is unparseable in the same way on both sides

    def to_json(self) -> dict[str, Any]:
        return {"grade": self.grade, "old": printed(self.old), "new": printed(self.new)}


def printed(value: str | None) -> str | None:
    if value is None or len(value) <= PRINTED_CHARACTERS:
        return value
    return f"{value[:PRINTED_CHARACTERS]}(+{len(value) - PRINTED_CHARACTERS} more chars)"


def _integer(value: Any) -> str | None:
    """Returns a whole number as text, since Python refuses to parse one of over 4,300 digits."""
    if isinstance(value, str):
        return (value.lstrip("0") or "0") if re.fullmatch(r"[0-9]+", value) else None
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole else None


def normal_amount(value: Any) -> str | None:
    digits = _integer(value)
    return digits if digits and digits.isdigit() else None


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _network(value: Any) -> str | None:
    return COMPARED_SLUGS.get(value, value) if isinstance(value, str) else None


def _memo(value: Any) -> str | None:
    return memo_form(value) if isinstance(value, str) else None


# Each gives None for a value that has no normal form.
_NORMAL_FORMS: dict[str, Callable[[Any], str | None]] = {
    "amount": normal_amount,
    "asset": _text,
    "network": _network,
    "payTo": _text,
    "token_account": _text,
    "timeout_seconds": _integer,
    "description": _text,
    "memo": _memo,
}


def _fields_in(document: dict[str, Any], top_level: dict[str, Any]) -> dict[str, Any]:
    """Takes each field from the first place that has it. A null counts as absent."""
    option = first_option(document)
    extra = object_at(option, "extra")
    described = (object_at(document, "resource"), option, top_level)
    paths = {
        "amount": [option.get("amount"), option.get("maxAmountRequired")],
        "asset": [option.get("asset")],
        "network": [option.get("network")],
        "payTo": [option.get("payTo")],
        "token_account": [extra.get(key) for key in TOKEN_ACCOUNT_KEYS],
        "timeout_seconds": [option.get("maxTimeoutSeconds")],
        "description": [holder.get("description") for holder in described],
        "memo": [memo for memo in (extra.get("memo"), top_level.get("memo")) if memo != ""],
    }
    return {name: next((v for v in paths[name] if v is not None), None) for name in paths}


def _raw_fields(documents: HeaderAndBody) -> tuple[dict[str, Any], dict[str, Any]]:
    return _fields_in(documents.header, {}), _fields_in(documents.body, documents.body)


def _read(name: str, raw: Any) -> _Value:
    if raw is None:
        return _Value()
    if (value := _NORMAL_FORMS[name](raw)) is not None:
        return _Value(value)
    return _Value("not a string" if name == "memo" else dump_json(raw), "malformed")


def _merge(header: _Value, body: _Value) -> _Value:
    if header.value is None:
        return body
    if body.value is None or body == header:
        return header
    return _Value(f"header: {header.value} / body: {body.value}", "divergent")


def _values(documents: HeaderAndBody) -> dict[str, _Value]:
    header, body = _raw_fields(documents)
    return {name: _merge(_read(name, header[name]), _read(name, body[name])) for name in header}


def _grade(old: _Value, new: _Value) -> Grade:
    if old.problem or new.problem:
        return "UNPARSEABLE"
    if old == new:
        return "SAME"
    if old.value is None:
        return "PRESENT-ONLY-IN-SECOND"
    return "PRESENT-ONLY-IN-FIRST" if new.value is None else "CHANGED"


def diff_fields(first: HeaderAndBody, second: HeaderAndBody) -> dict[str, FieldDiff]:
    before, after = _values(first), _values(second)
    fields = {}
    for name, old in before.items():
        new, missing = after[name], "absent" if name == "memo" else None
        values = (missing if side.value is None else side.value for side in (old, new))
        fields[name] = FieldDiff(_grade(old, new), next(values), next(values), old != new)
    return fields


def description_overlong(documents: HeaderAndBody) -> bool:
    texts = (_text(document["description"]) or "" for document in _raw_fields(documents))
    return any(len(text) > limits.DESCRIPTION_CHARACTERS for text in texts)
