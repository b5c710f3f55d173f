"""CSV in which no cell can become a formula."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from guard402.entry_points.formatting import printable

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r'(^|;)(?=[ "]*[-=+@\uff0b\uff0d\uff1d\uff20])')


def show_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_cell(row[name]) for name in columns)
    sys.stdout.flush()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = "" if value is None else printable(str(value))
    is_plain = text[:1].isalnum() and ";" not in text  # The pattern is slow, and seldom matches.
    return text if is_plain or not text else _FORMULA_START.sub(r"\1'", text)
