"""Reads what `scan` and `watch` probe: a list of URLs, a TOML file, or a Bazaar listing."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from guard402.io.input_files import bad_file, parse_json, read_input
from guard402.model import limits
from guard402.model.encoding import object_at, text_at
from guard402.model.errors import InputError
from guard402.model.option import Option
from guard402.model.text import excerpt, quoted
from guard402.policy.bazaar.declaration import Declaration
from guard402.sellers.expectations import Expected
from guard402.sellers.listing import ListingCutShort, items_of, listing_pages
from guard402.sellers.prober import Prober, Target

ScanSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str]

_TOML_TABLE = re.compile(r"^\s*(\[\[|endpoint\s*=)", re.MULTILINE)
_METHOD_FIRST = re.compile(r"([A-Za-z]+)\s+(\S+)")


@dataclass(frozen=True, slots=True)
class Entry:
    """One endpoint of the input, or one part of the input that cannot be used."""

    place: str  # such as "line 3"
    target: Target | None
    expected: Expected = field(default_factory=Expected)
    listed: tuple[Option, ...] | None = None  # only for an item of a listing
    listed_method: str = ""
    problem: str = ""  # why there is no target


class _EndpointTable(Expected):
    url: str
    method: str | None = None
    body: str | None = None


def read_entries(source: ScanSource, prober: Prober, post: bool, limit: int | None) -> list[Entry]:
    """Reads up to `limit` entries. A string is the URL of a listing, and a Path names a file."""
    entries: Iterable[Entry]
    if isinstance(source, str):
        entries = _live_listing(source, prober, post)
    elif isinstance(source, os.PathLike):
        entries = _file(source, post)
    elif isinstance(source, Mapping):
        entries = _listing(items_of(dict(source)), post)
    else:
        entries = _lines(source)
    found = list(islice(entries, min(limit or limits.SCAN_ENTRIES + 1, limits.SCAN_ENTRIES + 1)))
    if len(found) > limits.SCAN_ENTRIES:
        message = f"There are over {limits.SCAN_ENTRIES:,} endpoints."
        raise InputError("too_many_entries", message, "Split the input, or pass --limit.")
    if not found:
        raise InputError("nothing_to_scan", "The input names no endpoints.")
    return found


def _entry(place: str, read: Callable[[str], Entry]) -> Entry:
    try:
        return read(place)
    except InputError as error:
        return Entry(place, None, problem=excerpt(" ".join(error.message.split()), 400))


def _file(path: os.PathLike[str], post: bool) -> Iterable[Entry]:
    text = read_input(path, limits.SCAN_FILE_BYTES)
    if Path(path).suffix.lower() == ".toml" or _TOML_TABLE.search(text):
        return _toml(path, text)
    if not text.lstrip().startswith(("{", "[")):
        return _lines(text.splitlines())
    document = parse_json(path, text)
    return _listing(document if isinstance(document, list) else items_of(document), post)


def _lines(lines: Iterable[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines, start=1):
        text = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip()
        if text:
            yield _entry(f"line {number}", partial(_line, text))


def _line(text: str, place: str) -> Entry:
    if named := _METHOD_FIRST.fullmatch(text):
        return Entry(place, Target.of(named[2], named[1]))
    if len(text.split()) > 1:
        raise InputError("bad_url", "A line is one URL, with a method before it if need be.")
    return Entry(place, Target.of(text))


def _toml(path: os.PathLike[str], text: str) -> Iterator[Entry]:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise bad_file(path, f"It is not valid TOML: {error}") from None
    tables = document.pop("endpoint", [])
    if document or not isinstance(tables, list):
        stray = f"Unknown setting {quoted(next(iter(document)))}. " if document else ""
        raise bad_file(path, f"{stray}Each endpoint goes under its own [[endpoint]] heading.")
    for number, table in enumerate(tables, start=1):
        yield _entry(f"endpoint {number}", partial(_endpoint, object_at(table)))


def _endpoint(table: dict[str, Any], place: str) -> Entry:
    asked = _EndpointTable(**table)
    expected = Expected(**{name: getattr(asked, name) for name in Expected.model_fields})
    return Entry(place, Target.of(asked.url, asked.method, asked.body), expected)


def _listing(items: list[Any], post: bool, before: int = 0) -> Iterator[Entry]:
    for number, item in enumerate(items, start=before + 1):
        read = partial(_line, item) if isinstance(item, str) else partial(_item, item, post)
        yield _entry(f"item {number}", read)


def _item(raw: Any, post: bool, place: str) -> Entry:
    item = object_at(raw)
    url = text_at(item, "resource") or text_at(object_at(item, "resource"), "url")
    accepts = item.get("accepts")
    accepts = accepts[: limits.OPTIONS] if isinstance(accepts, list) else []
    declaration = Declaration.find(object_at(item, "extensions"), next(iter(accepts), None))
    method = next(iter(declaration.methods if declaration else ()), "GET")
    listed = tuple(Option.read(index, option) for index, option in enumerate(accepts))
    target = Target.of(url, "POST" if post and method == "POST" else "GET")
    return Entry(place, target, listed=listed, listed_method=method)


def _live_listing(url: str, prober: Prober, post: bool) -> Iterator[Entry]:
    count = 0
    try:
        for items in listing_pages(url, prober):
            yield from _listing(items, post, before=count)
            count += len(items)
    except ListingCutShort as cut:
        yield Entry(cut.place, None, problem=cut.problem)
