"""Reads the loose field rules of an `outputSchema`: a table of names, or a flat JSON Schema."""

from dataclasses import dataclass
from typing import Any

from guard402.model.encoding import object_at
from guard402.policy.bazaar.form import json_types
from guard402.policy.bazaar.schema import broken_field, missing_field

_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_QUERY_NAMES = ("queryParams", "query_params", "query", "params")
_BODY_NAMES = ("bodyFields", "body_fields", "bodyParams", "body", "data", "properties")


@dataclass(frozen=True, slots=True)
class FieldTable:
    """Checks top-level `required`, `type` and `enum`, the only rules that sellers use alike."""

    inlined: dict[str, Any]

    def problem(self, instance: Any, size: int, where: str) -> str:
        # A JSON-RPC batch is a list of such objects.
        values = instance[0] if isinstance(instance, list) and instance else instance
        values = object_at(values)
        for name in self.inlined["required"]:
            if name not in values:
                return missing_field(where, name)
        for name, rules in self.inlined["properties"].items():
            value = values.get(name)
            if value is None:
                continue
            if "type" in rules and rules["type"] not in json_types(value):
                return broken_field(where, name, "type", rules["type"])
            if "enum" in rules and not _is_listed(value, rules["enum"]):
                return broken_field(where, name, "enum", rules["enum"])
        return ""


def field_table(declared: dict[str, Any], part: str) -> FieldTable | None:
    """Reads the `queryParams` or `body` rules of `outputSchema.input`, under any of their names."""
    names = _BODY_NAMES if part == "body" else _QUERY_NAMES
    name = next((name for name in names if object_at(declared, name)), None)
    if name is None:
        return None
    # Under `properties`, the declaration is itself the flat schema.
    table = declared | {"type": "object"} if name == "properties" else declared[name]
    fields, required = _unwrap(table)
    fields = {key: rules for key, rules in fields.items() if isinstance(rules, dict)}
    required += [key for key, rules in fields.items() if rules.get("required") is True]
    if not (fields or required):
        return None  # Examples or descriptions, with no rules.
    return FieldTable(
        {
            "properties": {key: _rules(rules) for key, rules in fields.items()},
            # A seller that gives a default does without the field, whatever it says.
            "required": [key for key in required if "default" not in fields.get(key, {})],
        }
    )


def _unwrap(table: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    listed = table.get("required")
    required = [name for name in listed if isinstance(name, str)] if type(listed) is list else []
    if required or isinstance(table.get("type"), str):
        return object_at(table, "properties"), required
    if isinstance(table.get("contentType"), str):
        return object_at(table, "fields"), []
    return table, []


def _rules(field: dict[str, Any]) -> dict[str, Any]:
    rules: dict[str, Any] = {}
    if field.get("type") in _TYPES:
        rules["type"] = field["type"]
    if isinstance(field.get("enum"), list) and field["enum"]:
        rules["enum"] = field["enum"]
    return rules


def _is_listed(value: object, choices: list[Any]) -> bool:
    # An `outputSchema` writes every choice as a string, even for a number or a list's items.
    return isinstance(value, list) or value in choices or str(value).lower() in choices
