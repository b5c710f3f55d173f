"""How a result becomes JSON."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from guard402.model.times import iso

Json = dict[str, Any]  # a JSON object

# An amount in a token's smallest unit. JSON has it as text, since a double would round it.
AtomicUnits = Annotated[int, "atomic units"]


class JsonForm:
    """Gives a dataclass its `to_json`: every public field, then the properties in `_also_json`."""

    __slots__ = ()
    _also_json: ClassVar[tuple[str, ...]] = ()

    def to_json(self) -> dict[str, Any]:
        """Returns this as a JSON object. Dollars and amounts are text, and times are ISO 8601."""
        return json_fields(self)


def json_fields(result: Any) -> dict[str, Any]:
    """Returns what `JsonForm.to_json` would, for a class whose own `to_json` adds to it."""
    document = {}
    for name, is_atomic in _public_fields(result.__class__):
        value = getattr(result, name)
        document[name] = str(value) if is_atomic and value is not None else as_json(value)
    also = getattr(result, "_also_json", ())
    return document | {name: as_json(getattr(result, name)) for name in also}


@cache
def _public_fields(kind: Any) -> list[tuple[str, bool]]:
    """Each field's name, and whether it holds atomic units. An export asks for every row."""
    public = (field for field in fields(kind) if not field.name.startswith("_"))
    return [(field.name, field.type in (AtomicUnits, AtomicUnits | None)) for field in public]


def as_json(value: Any) -> Any:
    if value is None or isinstance(value, (str, int)):
        return value
    if hasattr(value, "to_json"):
        return value.to_json()
    if isinstance(value, Decimal | Path):
        return str(value)
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, Mapping):
        return {name: as_json(item) for name, item in value.items()}
    return list(map(as_json, value)) if isinstance(value, list | tuple) else value
