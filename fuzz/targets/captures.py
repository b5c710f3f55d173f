"""A saved 402 in each form that people save one, through `diff` and `preflight`."""

import contextlib
import io
from typing import Any

from fuzz.cases import as_bytes, as_file, as_header, as_output, as_text
from guard402.dialects.saved import SavedAnswer
from guard402.model.errors import GuardError
from guard402.policy.settings import Policy
from guard402.sellers.diff import diff
from guard402.sellers.observation import observe_saved
from guard402.sellers.preflight import judge_preflight, read_target
from guard402_cli.drifting.diffs import show_diff
from tests import shop

SOURCES = ("dialects/saved.py", "model/option.py", "policy/drift/[dfop]*.py")

_POLICY = Policy()
_REQUEST = {
    "endpoint": "https://shop.test",
    "method": "GET",
    "path": "/data",
    "query": [{"name": "q", "value": "a"}],
    "bodyShape": {"type": "none"},
    "expected": {"network": "base", "asset": "USDC", "amount": "10000", "displayPrice": "$0.01"},
}
_FORMS = ("submission", "curl", "header", "body")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")
_HEAD = "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 402\r\nserver: x\r\nPayment-Required: "


def seeds() -> list[dict[str, Any]]:
    extra = {"memo": "job:1234567", "token_account": "a", "feePayer": "b"}
    v2 = shop.challenge(shop.option(), shop.option(**shop.POLYGON, extra=extra), description="d")
    v1 = {"x402Version": 1, "accepts": [shop.v1_option(20_000, description="Data")]}
    saved = {"status": 402, "method": "GET", "url": shop.URL, "head": _HEAD, "encoding": "utf-8"}
    sides = [saved | {"form": form, "header": v2, "body": v1} for form in _FORMS]
    sides += [sides[0] | {"body": None}, sides[1] | {"encoding": "utf-16", "body": v2}]
    pairs = zip(sides, sides[1:] + sides[:1], strict=True)
    return [{"first": first, "second": second} for first, second in pairs] + [
        {"first": sides[0], "second": sides[0], "together": True},
        {"first": {"form": "body", "body": _REQUEST}},
    ]


def run(case: dict[str, Any]) -> str:
    first, second = (_saved(case.get(side)) for side in ("first", "second"))
    with contextlib.suppress(GuardError):
        _preflight(first)
    together = b'{"first":%b,"second":%b}' % (first, second)
    result = diff(together) if case.get("together") else diff(first, second)
    as_output(result)
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
        show_diff(result)
    return "changed" if result.changed else "same"


def _preflight(data: bytes) -> None:
    """Not `preflight` itself, which would send a file that turned out to be a request."""
    with as_file(data) as path:
        subject, expected = read_target(path)
    if isinstance(subject, SavedAnswer):
        as_output(judge_preflight(observe_saved(subject, 0), expected, _POLICY))


def _saved(side: Any) -> bytes:
    if not isinstance(side, dict):
        return as_header(side).encode("latin-1")
    header = as_header(side["header"]) if side.get("header") else None
    body = as_bytes(side.get("body"))
    match side.get("form"):
        case "curl":
            head = as_text(side.get("head"))
            data = f"{head}{header}\r\n\r\n".encode(errors="surrogatepass") + body
        case "header":
            data = str(header).encode()
        case "body":
            data = body
        case _:
            data = as_bytes({"payment_required_header": header} | side)
    encoding = side.get("encoding")
    if encoding not in _ENCODINGS:
        return data
    return data.decode(errors="surrogatepass").encode(encoding, errors="surrogatepass")
