"""Reads what a seller declares of its requests, from a `bazaar` extension or `outputSchema`."""

from dataclasses import dataclass
from typing import Any

from guard402.model.encoding import load_json, object_at, text_at
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt, quoted
from guard402.policy.bazaar.fields import FieldTable, field_table
from guard402.policy.bazaar.form import readings
from guard402.policy.bazaar.schema import BoundedSchema, Undecidable, compile_schema

_BODYLESS = ("GET", "HEAD", "OPTIONS", "DELETE")
_PARTS = ("properties", "input", "properties")
_METHODS = (*_BODYLESS, "POST", "PUT", "PATCH")


@dataclass(frozen=True, slots=True)
class Declaration:
    input: dict[str, Any]
    schema: dict[str, Any] | None  # None for an `outputSchema`, where `input` holds the rules

    @classmethod
    def find(cls, extensions: dict[str, Any], raw_option: Any) -> "Declaration | None":
        bazaar = object_at(extensions, "bazaar")
        declared, schema = object_at(bazaar, "info", "input"), object_at(bazaar, "schema")
        if declared or object_at(schema, "properties", "input"):
            return cls(declared, schema)
        declared = object_at(raw_option, "outputSchema", "input")
        return cls(declared, None) if declared else None

    @property
    def methods(self) -> list[str]:
        """The HTTP methods that the seller declares. It is empty if the seller does not say."""
        listed = None if "method" in self.input else object_at(self._parts, "method").get("enum")
        names = listed if isinstance(listed, list) else [self.input.get("method")]
        declared = dict.fromkeys(str(name).upper() for name in names)
        return [name for name in declared if name in _METHODS]

    @property
    def _parts(self) -> dict[str, Any]:
        return object_at(self.schema, *_PARTS)

    def problem(self, request: RequestFacts) -> str:
        """Says how the request breaks the declaration, or returns "". Raises Undecidable."""
        profile = self.input.get("type", "http")
        if str(profile).lower() not in ("http", "object", "json"):
            raise Undecidable(f"the Bazaar profile {quoted(profile)} is not one for HTTP requests")
        allowed = self.methods
        if allowed and request.method not in allowed + ["HEAD"] * ("GET" in allowed):
            return f"the seller declares {' or '.join(allowed)}, not {excerpt(request.method)}"
        if self.schema and any(
            "$ref" in object_at(self.schema, *path) for path in ((), ("properties", "input"))
        ):
            raise Undecidable("the seller's schema puts its input behind a $ref")
        undecided = None
        for check in (self._query_problem, self._body_problem):
            try:
                if problem := check(request):
                    return problem
            except Undecidable as error:
                undecided = error
        if undecided:
            raise undecided
        return ""

    def _rules(self, part: str) -> BoundedSchema | FieldTable | None:
        if self.schema is None:
            return field_table(self.input, part)
        # The SDKs declare an empty object for a route that takes nothing.
        rules = object_at(self._parts, part)
        says_something = any(rules[key] not in ({}, [], "object") for key in rules)
        return compile_schema(self.schema, *_PARTS, part) if says_something else None

    def _query_problem(self, request: RequestFacts) -> str:
        rules = self._rules("queryParams")
        return _form_problem(rules, request.query, "query") if rules else ""

    def _body_problem(self, request: RequestFacts) -> str:
        # A saved capture has no body on record, so only its method and query can be judged.
        if not request.body_size and (request.method in _BODYLESS or request.body is None):
            return ""
        rules = self._rules("body")
        if rules is None:
            return ""
        if request.body is None or request.body.startswith(b"\x1f\x8b"):
            raise Undecidable("the body is multipart, compressed or too large to check")
        body_type = (text_at(self.input, "bodyType") or text_at(self.input, "body_type")).lower()
        text = request.body.decode("utf-8-sig", "replace")
        if body_type in ("text", "binary"):
            return ""
        if body_type != "json" and "urlencoded" in request.content_type:
            return _form_problem(rules, text, "body")
        try:
            document = load_json(text or "{}")
        except ValueError:
            if body_type != "json":
                raise Undecidable("the body is neither JSON nor a form") from None
            return "the seller declares a JSON body, and this one is not JSON"
        return rules.problem(document, len(text), "body")


def _form_problem(rules: BoundedSchema | FieldTable, form: str, where: str) -> str:
    if isinstance(rules, BoundedSchema):
        rules.require_affordable(len(form), where)  # Typing the form walks the schema too.
    problems = []
    for reading in readings(form, rules.inlined):
        problems.append(rules.problem(reading, len(form), where))
        if not problems[-1]:
            return ""
    return problems[0]
