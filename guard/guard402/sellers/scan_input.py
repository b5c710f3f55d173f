"""Reads what `scan` and `watch` probe: a list of URLs, a CSV, JSON or TOML file, or a listing."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from guard402.io.input_files import bad_file, load_toml, parse_json, read_input
from guard402.model import limits
from guard402.model.encoding import object_at
from guard402.model.errors import InputError
from guard402.model.text import quoted
from guard402.sellers.listing import ListingCutShort, items_of, listing_pages
from guard402.sellers.prober import Headers, Prober, Target, require_one_origin
from guard402.sellers.scan_entry import (
    Entry,
    bad_entry,
    entry_at,
    from_line,
    from_listing,
    from_record,
    is_listed,
    known_fields,
    listed_url,
)
from guard402.sellers.scan_table import table_entries

ScanSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[str]

_TOML_TABLE = re.compile(r"^\s*(\[\[|endpoint\s*=)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#")
_URL_LINE = re.compile(r"([A-Za-z]+\s+)?[A-Za-z]+://\S+")
_ONE_CELL = re.compile(r"([A-Za-z]+\s+)?[A-Za-z]+://[^\s,;]+")
_FORMS = (
    "It takes one https:// URL a line, a CSV with a header that names a url column, a JSON list, "
    "TOML, or a facilitator's discovery page."
)


def read_entries(
    source: ScanSource, prober: Prober, post: bool, limit: int | None, headers: Headers = None
) -> list[Entry]:
    """Reads up to `limit` entries. A string is the URL of a listing, and a Path names a file."""
    entries: Iterable[Entry]
    if isinstance(source, str):
        entries = _live_listing(Target.of(source, headers=headers), prober, post)
    elif isinstance(source, os.PathLike):
        entries = _file(source, post)
    elif isinstance(source, Mapping):
        entries = _listing(items_of(dict(source)), post)
    else:
        entries = _lines(_numbered(source))
    found = list(islice(entries, min(limit or limits.SCAN_ENTRIES + 1, limits.SCAN_ENTRIES + 1)))
    if len(found) > limits.SCAN_ENTRIES:
        message = f"There are over {limits.SCAN_ENTRIES:,} endpoints."
        raise InputError("too_many_entries", message, "Split the input, or pass --limit.")
    if not found:
        raise InputError("nothing_to_scan", "The input names no endpoints.")
    # The headers of a listing's URL are for the facilitator, and not for those that it lists.
    return _with_headers(found, headers) if headers and not isinstance(source, str) else found


def _with_headers(entries: list[Entry], headers: Headers) -> list[Entry]:
    require_one_origin(entry.target for entry in entries if entry.target)
    return [replace(e, target=e.target and e.target.with_headers(headers)) for e in entries]


def _file(path: os.PathLike[str], post: bool) -> Iterable[Entry]:
    text, suffix = read_input(path, limits.SCAN_FILE_BYTES), Path(path).suffix.lower()
    if suffix == ".toml" or _TOML_TABLE.search(text):
        return _toml(path, text)
    if text.lstrip().startswith(("{", "[")):
        return _json(path, parse_json(path, text), post)
    if (table := table_entries(path, text)) is not None:
        return table
    lines = _numbered(text.splitlines())
    # A URL may hold a comma, but in a CSV it starts the next cell.
    one_url = _ONE_CELL if suffix == ".csv" else _URL_LINE
    odd = [number for number, line in lines.items() if not one_url.fullmatch(line)]
    _require_known_form(path, "line", odd, len(lines))
    return _lines(lines)


def _require_known_form(path: os.PathLike[str], part: str, odd: list[int], count: int) -> None:
    """One mistyped line leaves the rest to be scanned. A file that is mostly so is not a list."""
    if len(odd) * 2 > count:
        problem = f"It is in no form that guard402 knows: {part} {odd[0]} is not one endpoint."
        raise bad_file(path, f"{problem}\n{_FORMS}")


def _numbered(lines: Iterable[str]) -> dict[int, str]:
    texts = (_COMMENT.split(line, maxsplit=1)[0].strip() for line in lines)
    return {number: text for number, text in enumerate(texts, start=1) if text}


def _lines(lines: Mapping[int, str]) -> Iterator[Entry]:
    return (entry_at(f"line {number}", from_line, text) for number, text in lines.items())


def _toml(path: os.PathLike[str], text: str) -> Iterator[Entry]:
    try:
        document = load_toml(text)
    except ValueError as error:
        raise bad_file(path, str(error)) from None
    tables = document.pop("endpoint", [])
    if document or not isinstance(tables, list):
        stray = f"Unknown setting {quoted(next(iter(document)))}. " if document else ""
        raise bad_file(path, f"{stray}Each endpoint goes under its own [[endpoint]] heading.")
    for number, table in enumerate(tables, start=1):
        yield entry_at(f"endpoint {number}", from_record, object_at(table))


def _json(path: os.PathLike[str], document: Any, post: bool) -> Iterator[Entry]:
    if not isinstance(document, list):
        yield from _listing(items_of(document), post)
        return
    odd = [number for number, item in enumerate(document, start=1) if not _names_a_url(item)]
    _require_known_form(path, "item", odd, len(document))
    for number, item in enumerate(document, start=1):
        if isinstance(item, dict) and not is_listed(item):
            yield entry_at(f"item {number}", from_record, known_fields(item))
        else:
            yield from _listing([item], post, before=number - 1)


def _names_a_url(item: Any) -> bool:
    if isinstance(item, dict):
        return bool(listed_url(item)) or "url" in known_fields(item)
    return isinstance(item, str) and "://" in item


def _listing(items: list[Any], post: bool, before: int = 0) -> Iterator[Entry]:
    for number, item in enumerate(items, start=before + 1):
        if isinstance(item, str):
            yield entry_at(f"item {number}", from_line, item)
        else:
            yield entry_at(f"item {number}", from_listing, object_at(item), post)


def _live_listing(first_page: Target, prober: Prober, post: bool) -> Iterator[Entry]:
    count = 0
    try:
        for items in listing_pages(first_page, prober):
            yield from _listing(items, post, before=count)
            count += len(items)
    except ListingCutShort as cut:
        yield bad_entry(cut.place, cut.problem)
