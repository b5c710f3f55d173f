"""A seller's JSON Schema, run in bounded time and memory.

The validator cannot be interrupted, so the cost is bounded before it starts. The schema is
rewritten with its references inlined and only known keywords kept. Its weight times the size of
the input then bounds the work, since patterns run on an engine that never backtracks.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from guard402.model import limits
from guard402.model.encoding import dump_json, load_json, object_at
from guard402.model.text import quoted

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

CACHED_SCHEMAS = 32

# An error holds a copy of its part of the input, so explaining costs far more than deciding.
_EXPLAINED_WORK = 200_000
_HEAVIEST_PATTERN = 10_000  # about as many states as fit in limits.SCHEMA_PATTERN_BYTES
_REPEAT = re.compile(r"\{(?:[0-9]{0,9},)?([0-9]{1,9}),?\}")

_ONE_SCHEMA = {
    *("items", "additionalProperties", "propertyNames", "contains"),
    *("not", "if", "then", "else"),
}
_SCHEMA_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SCHEMA_MAP = {"properties", "patternProperties", "dependentSchemas"}
_ASSERTIONS = {
    *("type", "enum", "const", "required", "dependentRequired", "pattern", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains"),
    *("minProperties", "maxProperties"),
}
# Their cost is not bounded by the size of the schema.
_UNBOUNDED = {"$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems"}


class Undecidable(Exception):
    """The declaration cannot be applied. The message says why, as a clause."""


@dataclass(frozen=True, slots=True)
class BoundedSchema:
    inlined: Any
    weight: int
    validator: "Validator"

    def require_affordable(self, size: int, where: str) -> None:
        if self.weight * size > limits.SCHEMA_WORK:
            raise Undecidable(f"the {where} is too large to check against the seller's schema")

    def problem(self, instance: Any, size: int, where: str) -> str:
        """Says how `instance`, of `size` bytes, breaks the schema, or returns ""."""
        self.require_affordable(size, where)
        if self.validator.is_valid(instance):
            return ""
        if self.weight * size > _EXPLAINED_WORK:
            return f"the {where} does not match the seller's schema"
        from jsonschema_rs import ValidationError

        try:
            self.validator.validate(instance)
        except ValidationError as error:
            return _describe(error, where)
        return ""


def compile_schema(
    root: dict[str, Any], *path: str, only: frozenset[str] | None = None
) -> BoundedSchema:
    """Compiles the schema at `path` in `root`. If `only` is given, other keywords are ignored."""
    text = dump_json(root)
    if len(text) > limits.SCHEMA_BYTES:
        raise Undecidable(f"the seller's schema is over {limits.SCHEMA_BYTES // limits.KIB} KiB")
    return _compile(text, path, only)


@lru_cache(maxsize=CACHED_SCHEMAS)
def _compile(text: str, path: tuple[str, ...], only: frozenset[str] | None) -> BoundedSchema:
    root = load_json(text)
    schema = object_at(root, *path)
    # SDKs paste a model's schema in whole, so its references may be relative to that part.
    inliner = _Inliner((root, schema), only)
    try:
        inlined = inliner.inline(schema, depth=0)
    except (TypeError, AttributeError):
        raise Undecidable("the seller's schema is invalid") from None

    import jsonschema_rs

    patterns = jsonschema_rs.RegexOptions(
        size_limit=limits.SCHEMA_PATTERN_BYTES, dfa_size_limit=64 * limits.KIB
    )
    try:
        validator = jsonschema_rs.Draft202012Validator(
            inlined, offline=True, pattern_options=patterns
        )
    except ValueError:
        raise Undecidable(
            "the seller's schema is invalid, or has a pattern that is too costly to run"
        ) from None
    return BoundedSchema(inlined, inliner.weight, validator)


class _Inliner:
    def __init__(self, roots: tuple[Any, ...], only: frozenset[str] | None) -> None:
        self.roots, self.only = roots, only
        self.nodes = self.patterns = self.weight = 0

    def inline(self, schema: Any, depth: int) -> Any:
        self._count(1)
        if depth > limits.JSON_DEPTH:
            raise Undecidable("the seller's schema is recursive, or nested too deep")
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, dict):
            raise Undecidable("the seller's schema is invalid")
        if self.only is not None:
            schema = {keyword: schema[keyword] for keyword in self.only & schema.keys()}
        if unbounded := sorted(_UNBOUNDED & schema.keys()):
            raise Undecidable(f"the seller's schema uses {unbounded[0]}, which is not run")
        kept = self._keywords(schema, depth + 1)
        if "$ref" in schema:
            target = self.inline(self._resolve(schema["$ref"]), depth + 1)
            kept = {"allOf": [kept, target]} if kept else target
        # OpenAPI 3.0's way to allow null. A seller who writes it accepts null.
        return {"anyOf": [kept, {"type": "null"}]} if schema.get("nullable") is True else kept

    def _keywords(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        kept = {}
        for keyword in sorted(schema.keys() & _ASSERTIONS):
            # Some sellers also put `required: true` on a field. Only a list of names counts.
            if keyword != "required" or isinstance(schema[keyword], list):
                kept[keyword] = self._assertion(keyword, schema[keyword])
        for keyword in sorted(schema.keys() & _ONE_SCHEMA):
            kept[keyword] = self.inline(schema[keyword], depth)
        for keyword in sorted(schema.keys() & _SCHEMA_LIST):
            kept[keyword] = [self.inline(entry, depth) for entry in schema[keyword]]
        for keyword in sorted(schema.keys() & _SCHEMA_MAP):
            self._count(len("".join(schema[keyword])) // 64)
            kept[keyword] = {k: self.inline(v, depth) for k, v in schema[keyword].items()}
        for pattern in kept.get("patternProperties", ()):
            self._pattern(pattern)
        return kept

    def _assertion(self, keyword: str, value: Any) -> Any:
        self._count(len(dump_json(value)) // 16)
        if keyword == "pattern":
            self._pattern(value)
        elif keyword == "multipleOf":
            self.weight += 1000  # It takes slow arithmetic on fractions.
        return value

    def _count(self, nodes: int) -> None:
        self.nodes += nodes
        self.weight += nodes
        if self.nodes > limits.SCHEMA_NODES:
            raise Undecidable(f"the seller's schema expands to over {limits.SCHEMA_NODES} parts")

    def _pattern(self, pattern: str) -> None:
        self.patterns += 1
        if self.patterns > limits.SCHEMA_PATTERNS:
            raise Undecidable(f"the seller's schema has over {limits.SCHEMA_PATTERNS} patterns")
        repeats = [max(int(count), 1) for count in _REPEAT.findall(pattern)]
        nested = "){" in pattern or "}{" in pattern
        states = len(pattern) * math.prod(repeats[:9]) if nested else len(pattern) + sum(repeats)
        self.weight += _HEAVIEST_PATTERN if len(repeats) > 9 else min(states, _HEAVIEST_PATTERN)

    def _resolve(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise Undecidable("the seller's schema has a remote $ref, which is never fetched")
        self._count(len(reference) // 64)
        steps = [s.replace("~1", "/").replace("~0", "~") for s in unquote(reference).split("/")[1:]]
        for node in self.roots if steps else ():
            try:
                for step in steps:
                    node = node[int(step) if isinstance(node, list) else step]
            except (LookupError, TypeError, ValueError):
                continue
            return node
        raise Undecidable("the seller's schema has a $ref that is recursive or leads nowhere")


def _describe(error: "ValidationError", where: str) -> str:
    """Words the error from its parts, since its own message would quote the caller's values."""
    path, keyword, detail = list(error.instance_path), error.kind.name, error.kind.as_dict()
    if keyword == "required":
        return missing_field(where, _dotted([*path, detail["property"]]))
    if keyword == "additionalProperties":
        name = quoted(_dotted([*path, detail["unexpected"][0]]), 40)
        return f"the {where} has the field {name}, which the seller does not take"
    return broken_field(where, _dotted(path), keyword, next(iter(_demands(detail)), None))


def _demands(detail: dict[str, Any]) -> list[Any]:
    names = ("types", "options", "limit", "pattern", "expected_value", "multiple_of")
    return [detail[name] for name in names if name in detail]


def _dotted(path: list[Any]) -> str:
    return ".".join(map(str, path))


def missing_field(where: str, name: str) -> str:
    return f"the {where} lacks the required field {quoted(name, 60)}"


def broken_field(where: str, name: str, keyword: str, demand: object) -> str:
    subject = f"the {where} field {quoted(name, 60)}" if name else f"the {where}"
    if demand is None:
        return f"{subject} does not meet the seller's `{keyword}` rule"
    wanted = demand if isinstance(demand, list) else [demand]
    listed = ", ".join(quoted(value, 60) for value in wanted[:8]) + (", …" * (len(wanted) > 8))
    return f"{subject} does not meet the seller's `{keyword}`: {listed}"
