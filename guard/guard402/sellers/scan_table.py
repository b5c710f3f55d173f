"""Reads a CSV of endpoints, as a spreadsheet saves one."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from guard402.io.input_files import bad_file
from guard402.sellers.scan_entry import (
    Entry,
    bad_entry,
    entry_at,
    field_named,
    from_record,
    known_fields,
)

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # at most, above the header


def table_entries(path: os.PathLike[str], text: str) -> list[Entry] | None:
    """Returns None if no header names a URL column."""
    lines = list(io.StringIO(text, newline=None))
    for start, line in enumerate(islice(lines, _TITLE_LINES)):
        if "://" in line:
            return None
        delimiter = max(_DELIMITERS, key=line.count)
        if not line.lstrip().startswith("#") and "url" in map(field_named, line.split(delimiter)):
            return list(_rows(path, lines, start, delimiter))
    return None


def _rows(
    path: os.PathLike[str], lines: list[str], skipped: int, delimiter: str
) -> Iterator[Entry]:
    rows = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    try:
        headings = [heading.strip() for heading in next(rows)]
        names = Counter(filter(None, map(field_named, headings)))
        if twice := [name for name, count in names.items() if count > 1]:
            raise bad_file(path, f"Line {skipped + 1} has two columns for {twice[0]}. Rename one.")
        for row in rows:
            place, cells = f"line {skipped + rows.line_num}", [cell.strip() for cell in row]
            if not any(cells) or cells[0].startswith("#") or cells == headings:
                continue
            if any(cells[len(headings) :]):
                yield bad_entry(place, f"It has too many cells. Quote one that has {delimiter!r}.")
            else:
                named = dict(zip(headings, cells, strict=False))
                yield entry_at(place, from_record, known_fields(named))
    except csv.Error as error:
        raise bad_file(path, f"Line {skipped + rows.line_num} is not valid CSV: {error}") from None
