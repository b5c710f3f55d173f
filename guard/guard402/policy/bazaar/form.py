"""Turns the text of a query or a form into the typed values that a seller may read in it."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs

from guard402.model.encoding import load_json, object_at

_JSON_TYPES: dict[type, str] = {str: "string", list: "array", dict: "object"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def json_types(value: object) -> set[str]:
    if isinstance(value, bool):
        return {"boolean"}
    if isinstance(value, int | float):
        return {"number", "integer"} if value == int(value) else {"number"}
    return {_JSON_TYPES.get(type(value), "null")}


def readings(form: str, schema: Any) -> Iterator[dict[str, Any]]:
    """Yields a typed and then a plain reading. Frameworks differ, so either may be the seller's."""
    fields = parse_qs(form, keep_blank_values=True)
    declared: dict[str, list[Any]] = {}
    for branch in _branches([schema]):
        for name, rules in object_at(branch, "properties").items():
            declared.setdefault(name, []).append(rules)
    extras = [branch.get("additionalProperties") for branch in _branches([schema])]
    others = [rules for rules in extras if isinstance(rules, dict)][:1]
    for eager in (True, False):
        reading = {}
        for name, values in fields.items():
            name = name if name in declared else name.removesuffix("[]")
            reading[name] = _field(values, declared.get(name, others), eager)
        yield reading


def _field(values: list[str], schemas: list[Any], eager: bool) -> Any:
    types = _types(schemas)
    if "array" not in types or (len(values) == 1 and not eager and "string" in types):
        return _scalar(values[-1 if eager else 0], types, eager)
    if len(values) == 1 and eager:
        if isinstance(listed := _scalar(values[0], {"array"}, eager), list):
            return listed
        values = values[0].split(",")
    item_types = _types([branch.get("items") for branch in _branches(schemas)])
    return [_scalar(value, item_types, eager) for value in values]


def _scalar(text: str, types: set[str], eager: bool) -> Any:
    if "string" in types and not eager:
        return text
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    try:
        value = int(text) if text.isascii() and text.isdigit() else load_json(text)
    except ValueError:
        return text
    return value if json_types(value) & (types - {"string"}) else text


def _types(schemas: list[Any]) -> set[str]:
    types: set[str] = set()
    for branch in _branches(schemas):
        declared = branch.get("type", [])
        types.update([declared] if isinstance(declared, str) else declared)
        for value in [*branch.get("enum", []), *([branch["const"]] if "const" in branch else [])]:
            types |= json_types(value)
    return types


def _branches(schemas: list[Any]) -> Iterator[dict[str, Any]]:
    for schema in schemas:
        if isinstance(schema, dict):
            yield schema
            for keyword in ("allOf", "anyOf", "oneOf"):
                yield from _branches(schema.get(keyword, []))
