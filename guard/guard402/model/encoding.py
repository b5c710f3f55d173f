"""JSON and base64, as x402 carries them."""

import base64
import json
import math
from typing import Any

from guard402.model import limits

_URL_SAFE = str.maketrans("-_", "+/")


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels")


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("the JSON holds a number that is not finite")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
dump_json = json.JSONEncoder(separators=(",", ":")).encode


def load_json(data: bytes | str) -> Any:
    """Parses untrusted JSON. It raises only ValueError, of which `TooDeep` is a subclass."""
    # One stray byte in a description must not make a sound offer unpayable.
    text = data if isinstance(data, str) else data.decode("utf-8-sig", "replace")
    try:
        document = _DECODER.decode(text)
    except RecursionError:
        raise TooDeep from None
    if text.count("{") + text.count("[") > limits.JSON_DEPTH:
        _check_depth(document)
    return document


def _check_depth(document: Any) -> None:
    level = [document]
    for _ in range(limits.JSON_DEPTH + 1):
        containers = [node for node in level if isinstance(node, dict | list)]
        if not containers:
            return
        level = [x for node in containers for x in (node.values() if type(node) is dict else node)]
    raise TooDeep


def decode_header(value: str) -> dict[str, Any]:
    """The JSON object in a header: standard or URL-safe base64, padded or not."""
    digits = "".join(value.split()).translate(_URL_SAFE).rstrip("=")
    try:
        data = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None
    document = load_json(data)
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def encode_header(document: dict[str, Any]) -> str:
    """Standard padded base64, the only form that every seller reads."""
    return base64.b64encode(dump_json(document).encode()).decode()


def object_at(document: Any, *path: str) -> dict[str, Any]:
    """The object at `path` in untrusted JSON, or an empty one."""
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def text_at(document: dict[str, Any], key: str) -> str:
    value = document.get(key)
    return value if isinstance(value, str) else ""
