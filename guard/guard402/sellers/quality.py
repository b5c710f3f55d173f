"""Grades how well formed an unpaid answer is. The grade never changes a verdict."""

from typing import Any

from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json, object_at
from guard402.policy.bazaar.schema import Undecidable, compile_schema
from guard402.sellers.observation import Observation

QUALITY_CODES = {
    "quality_unreachable": "No answer came, or the address was refused.",
    "quality_bad_status": "The answer is not a 402 with a challenge.",
    "quality_bad_content_type": "The challenge is only in a body that is not labelled as JSON.",
    "quality_schema_mismatch": "The seller's own example does not match its own schema.",
    "quality_ok": "The seller's example of its output matches its schema.",
    "quality_unverified": "The answer is well formed, with no example and schema to compare.",
}
# Examples are illustrations, so only their shape is held to the schema.
_SHAPE = frozenset(
    {"type", "const", "enum", "required", "properties", "additionalProperties", "items"}
)


def quality_of(seen: Observation) -> str:
    if seen.status is None:
        return "quality_unreachable"
    if seen.status != 402 or seen.challenge is None:
        return "quality_bad_status"
    media_type = seen.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_json = media_type == "application/json" or media_type.endswith("+json")
    if seen.challenge.header is None and not is_json:
        return "quality_bad_content_type"
    try:
        return _sample_quality(seen.challenge)
    except (Undecidable, ValueError):  # The validator refuses text that is not Unicode.
        return "quality_unverified"


def _sample_quality(challenge: Challenge) -> str:
    bazaar = object_at(challenge.extensions, "bazaar")
    output, schema = object_at(bazaar, "info", "output"), object_at(bazaar, "schema")
    if output:
        if schema and not _fits(bazaar["info"], schema):
            return "quality_schema_mismatch"
        example_schema = object_at(schema, "properties", "output", "properties", "example")
    else:
        outputs = (object_at(option.raw, "outputSchema", "output") for option in challenge.options)
        output = next(filter(None, outputs), {})
        example_schema = output if "properties" in output else {}
    example_schema = object_at(output, "schema") or example_schema
    if "example" not in output or not example_schema:
        return "quality_unverified"
    return "quality_ok" if _fits(output["example"], example_schema) else "quality_schema_mismatch"


def _fits(sample: Any, schema: dict[str, Any]) -> bool:
    compiled = compile_schema(schema, only=_SHAPE)
    compiled.require_affordable(len(dump_json(sample)), "example")
    return compiled.validator.is_valid(sample)
