"""A case is a small JSON object. Three marks in it stand for what is large, or is not JSON:

{"$times": n, "of": x}    x repeated n times
{"$nest": n, "of": x}     x inside n lists, or n objects
{"$raw": text}            text, unquoted, where a value should be
"""

import base64
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Above the limits on a challenge, and small enough to keep the runs quick.
EXPANDED_BYTES = 1_500_000


def as_bytes(value: Any) -> bytes:
    """As a peer would send it."""
    return _text(value).encode(errors="surrogatepass")


def as_text(value: Any) -> str:
    """For a part that is not JSON."""
    match value:
        case {"$times": int(count), "of": str(text)}:
            return text * max(0, min(count, EXPANDED_BYTES // (len(text) + 1)))
    return str(value)


def as_header(value: Any) -> str:
    """A string is sent as it is, so that a header can also fail to be base64."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode("latin-1")
    return base64.b64encode(as_bytes(value)).decode()


@contextmanager
def as_file(data: bytes) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(suffix=".json", buffering=0) as file:
        file.write(data)
        yield Path(file.name)


def as_output(result: Any) -> None:
    """What we report must be JSON that any reader takes."""
    json.dumps(result.to_json(), allow_nan=False)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    match value:
        case {"$raw": str(text)}:
            return text
        case {"$times": int(count), "of": inner}:
            return _repeated(inner, count)
        case {"$nest": int(depth), "of": inner}:
            depth = max(0, min(depth, 100_000))
            start, end = ('{"items":', "}") if isinstance(inner, dict) else "[]"
            return start * depth + _text(inner) + end * depth
    return f"{{{','.join(f'{json.dumps(key)}:{_text(item)}' for key, item in value.items())}}}"


def _repeated(value: Any, count: int) -> str:
    text = _text(value)
    count = max(1, min(count, EXPANDED_BYTES // (len(text) + 8)))
    if isinstance(value, str):
        return f'"{text[1:-1] * count}"'
    if isinstance(value, list):
        return f"[{','.join([text[1:-1]] * count)}]"
    if isinstance(value, dict):
        return "{" + ",".join(f'"k{index}":{text}' for index in range(count)) + "}"
    return text + text[-1:] * count  # a number grows by digits
