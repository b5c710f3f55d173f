"""One endpoint of the input of `scan` or `watch`, and the three ways in which one is written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from guard402.model import codes, limits
from guard402.model.encoding import dump_json, object_at, text_at
from guard402.model.errors import InputError
from guard402.model.findings import Finding
from guard402.model.option import Option
from guard402.model.text import excerpt, quoted
from guard402.policy.bazaar.declaration import Declaration
from guard402.sellers.expectations import Expected
from guard402.sellers.prober import Target

_METHOD_FIRST = re.compile(r"([A-Za-z]+)\s+(\S+)")
# A small price as a spreadsheet saves it: 5E-05, or 0,01. "1,000" could mean two things.
_SPREADSHEET_PRICE = re.compile(r"[0-9]([.,][0-9]+)?[eE]-[0-9]{1,2}|0,[0-9]+")
# What people call each field in a heading, without spaces, marks or capitals.
_FIELDS = {
    **dict.fromkeys(("url", "urls", "endpoint", "resource", "resourceurl", "endpointurl"), "url"),
    **dict.fromkeys(("price", "priceusd", "priceusdc"), "price"),
    **dict.fromkeys(("payto", "payee"), "pay_to"),
    **{name: name for name in ("method", "body", "network", "asset", "amount")},
}
_SIGNS_OF_A_LISTING = {"accepts", "resource", "resourceUrl", "type"}


@dataclass(frozen=True, slots=True)
class Entry:
    """One endpoint of the input, or one part of the input that cannot be probed."""

    place: str  # such as "line 3"
    target: Target | None
    expected: Expected = field(default_factory=Expected)
    listed: tuple[Option, ...] | None = None  # only for an item of a listing
    listed_method: str = ""
    problem: Finding | None = None  # why there is no target

    @property
    def is_a_guess(self) -> bool:
        """Whether its probe has another method than its listing."""
        return self.target is not None and self.listed_method not in ("", self.target.method)


class _Record(Expected):
    url: str
    method: str | None = None
    body: str | None = None


def bad_entry(place: str, problem: str) -> Entry:
    finding = codes.BAD_ENTRY.failed(excerpt(" ".join(problem.split()), 400))
    return Entry(place, None, problem=finding)


def entry_at(place: str, read: Callable[..., Entry], *written: Any) -> Entry:
    try:
        return read(place, *written)
    except InputError as error:
        return bad_entry(place, error.message)


def from_line(place: str, text: str) -> Entry:
    if named := _METHOD_FIRST.fullmatch(text):
        return Entry(place, Target.of(named[2], named[1]))
    if len(text.split()) > 1:
        raise InputError("bad_url", "A line is one URL, with a method before it if need be.")
    return Entry(place, Target.of(text))


def from_record(place: str, fields: Mapping[str, Any]) -> Entry:
    """The user's own words: what to ask, and what to expect."""
    asked = _Record(**fields)
    expected = Expected(**{name: getattr(asked, name) for name in Expected.model_fields})
    return Entry(place, Target.of(asked.url, asked.method, asked.body), expected)


def field_named(heading: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\W_]", "", heading.lower()))


def known_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out empty cells, and columns such as a name or a note."""
    named = {field_named(heading): value for heading, value in row.items()}
    fields = {name: value for name, value in named.items() if name and value not in (None, "")}
    if isinstance(fields.get("body"), dict | list):
        fields["body"] = dump_json(fields["body"])
    if isinstance(price := fields.get("price"), str) and _SPREADSHEET_PRICE.fullmatch(price):
        fields["price"] = Decimal(price.replace(",", "."))
    return fields


def is_listed(item: Any) -> bool:
    """Whether a facilitator wrote it, so that its method is not the user's own choice."""
    return not _SIGNS_OF_A_LISTING.isdisjoint(object_at(item))


def listed_url(item: dict[str, Any]) -> str:
    named = (text_at(item, name) for name in ("resource", "url", "resourceUrl"))
    return next(filter(None, named), text_at(object_at(item, "resource"), "url"))


def from_listing(place: str, item: dict[str, Any], post: bool) -> Entry:
    url, kind = listed_url(item), text_at(item, "type").strip().lower()
    if kind == "mcp" or url.startswith("mcp://"):
        problem = codes.NOT_PROBED.unknown(f"{quoted(url.partition('?')[0])} is an MCP tool")
        return Entry(place, None, problem=problem)
    accepts = item.get("accepts")
    accepts = accepts[: limits.OPTIONS] if isinstance(accepts, list) else []
    method = _listed_method(item, next(iter(accepts), None))
    listed = tuple(Option.read(index, option) for index, option in enumerate(accepts))
    target = Target.of(url, "POST" if post and method == "POST" else "GET")
    return Entry(place, target, listed=listed, listed_method=method)


def _listed_method(item: dict[str, Any], option: Any) -> str:
    declaration = Declaration.find(object_at(item, "extensions"), option)
    holders = item, object_at(item, "metadata", "input"), object_at(item, "discoveryInfo", "input")
    named = [text_at(holder, "method").strip().upper() for holder in holders]
    return next(filter(None, [*(declaration.methods if declaration else ()), *named]), "GET")
