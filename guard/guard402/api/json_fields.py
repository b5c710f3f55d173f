"""The JSON of a result whose fields need no renaming."""

from dataclasses import fields
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from guard402.protocol.clock import iso


def json_fields(result: Any) -> dict[str, Any]:
    return {field.name: _as_json(getattr(result, field.name)) for field in fields(result)}


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal | Path):
        return str(value)
    if isinstance(value, datetime):
        return iso(value)
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return value.to_json() if hasattr(value, "to_json") else value
