"""Turns JSON into a run record, or into an error that names the step and the field."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from guard402.model.encoding import object_at
from guard402.model.errors import InputError
from guard402.model.text import excerpt
from guard402.reports.exact_json import load_exact
from guard402.reports.reconcile.record import FORMAT, Part, RunRecord, step_name

P = TypeVar("P", bound=Part)

PROBLEMS_SHOWN = 20
_FIX = "For the format of a run record: guard402 reconcile --schema"
_WORDING = {
    "missing": "this field is needed",
    "extra_forbidden": "there is no such field",
    "model_type": "this must be a JSON object",
}


def parse_record(source: bytes | Mapping[str, Any]) -> RunRecord:
    try:
        document = load_exact(source, Decimal) if isinstance(source, bytes) else dict(source)
    except ValueError as error:
        raise InputError("bad_record", f"Cannot read the run record: {error}.", _FIX) from None
    if object_at(document).get("format") != FORMAT:
        message = f'This is not a run record that guard402 reads: "format" must be "{FORMAT}".'
        raise InputError("bad_record", message, _FIX)
    return validated(RunRecord, document)


def validated(model: type[P], document: dict[str, Any]) -> P:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
    lines = [_describe(problem, document) for problem in problems[:PROBLEMS_SHOWN]]
    if len(problems) > PROBLEMS_SHOWN:
        lines.append(f"And {len(problems) - PROBLEMS_SHOWN:,} more.")
    raise InputError("bad_record", "\n".join(lines), _FIX)


def _describe(problem: ErrorDetails, document: dict[str, Any]) -> str:
    step, path = "", problem["loc"]
    match path, document.get("steps"):
        case ("steps", int(number), *_), list(steps):
            step, path = step_name(number, object_at(steps[number]).get("id")), path[2:]
    message = _WORDING.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return ": ".join(filter(None, (step, ".".join(map(excerpt, path)), message)))
