"""Describes a request. Each library's has a `method`, a `url` and `headers`."""

from collections.abc import Iterable, Iterator
from typing import Any

from guard402.model.request import RequestFacts, describe_request


def describe(request: Any, body: Iterable[bytes]) -> RequestFacts:
    return describe_request(request.method, str(request.url), merged(request.headers), body)


def header_pairs(headers: Any) -> Iterator[tuple[str, str]]:
    """Each header as text, with its name in lower case. requests also takes bytes."""
    for name, value in getattr(headers, "multi_items", headers.items)():
        yield as_text(name).lower(), as_text(value)


def merged(headers: Any) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, value in header_pairs(headers):
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


def as_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
