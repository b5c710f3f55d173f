"""Reads the JSON form of a preflight request, which names an endpoint and what to expect."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote, urlencode

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from guard402.model.errors import InputError
from guard402.model.settings import Settings
from guard402.sellers.expectations import Expected
from guard402.sellers.prober import Target

_URL_CHARACTERS = 2048
_ORIGIN = re.compile(r"(?i)https?://[^/?#@\\\s]+/?")
_PATH = re.compile(r"/(?:[A-Za-z0-9._~!$&'()*+,;=:@/-]|%[0-9A-Fa-f]{2})*")


def _upper(value: object) -> str:
    return str(value).strip().upper()


def _origin(text: str) -> str:
    if not _ORIGIN.fullmatch(text):
        raise ValueError("It is one origin, such as https://example.com, with no path or login.")
    return text.rstrip("/")


def _exact_path(path: str) -> str:
    decoded = unquote(path)
    rewritten = {".", ".."} & set(decoded.split("/")) or "//" in decoded or "\\" in decoded
    if not _PATH.fullmatch(path) or rewritten or not decoded.isprintable():
        raise ValueError(
            "It starts with /, is percent-encoded, and has no query, fragment, // or dot segment."
        )
    return path


class _Pair(Settings):
    model_config = ConfigDict(str_strip_whitespace=False)

    name: Annotated[str, Field(min_length=1, max_length=48)]
    value: Annotated[str, Field(max_length=128)]


class _BodyShape(Settings):
    type: Literal["none"]


class _ExpectedFields(Settings):
    network: Any = None
    asset: Any = None
    amount: Any = None
    displayPrice: Any = None
    payTo: Any = None


class _Input(Settings):
    endpoint: Annotated[str, AfterValidator(_origin)]
    method: Annotated[Literal["GET", "HEAD", "OPTIONS"], BeforeValidator(_upper)]
    path: Annotated[str, Field(max_length=1024), AfterValidator(_exact_path)]
    bodyShape: _BodyShape
    query: Annotated[list[_Pair], Field(max_length=16)] = Field(default_factory=list)
    expected: _ExpectedFields | None = None


def read_preflight_input(document: Mapping[str, Any]) -> tuple[Target, Expected]:
    try:
        asked = _Input(**document)
        terms = asked.expected or _ExpectedFields()
        expected = Expected(
            network=terms.network,
            asset=terms.asset,
            amount=terms.amount,
            price=terms.displayPrice,
            pay_to=terms.payTo,
        )
    except InputError as error:
        raise _bad(error.message) from None
    pairs = {pair.name: pair.value for pair in asked.query}
    if len(pairs) < len(asked.query):
        raise _bad("query: Each name may come only once.")
    query = urlencode(pairs, quote_via=quote)
    url = f"{asked.endpoint}{asked.path}{'?' if query else ''}{query}"
    if len(url) > _URL_CHARACTERS:
        raise _bad(f"The URL is over {_URL_CHARACTERS} characters.")
    return Target(url, asked.method), expected


def _bad(problem: str) -> InputError:
    return InputError("bad_request", f"The preflight request cannot be used.\n{problem}")
