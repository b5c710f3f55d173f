"""Fits text and tables to a terminal. No word is ever broken, so an address can be copied."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TextIO

Row = Sequence[str]
Band = tuple[int, list[int]]  # the columns that share a line: the first one's place, and widths

_PAGE_ROWS = 1000
GAP = "  "
_FOLD_INDENT = "    "
_NARROWEST_PROSE = 30
# Advice ends in a command, which a line break would spoil for pasting.
_COMMAND = re.compile(r"(?<=:) (?=(?:guard402|pip) )")
_LABEL = re.compile(r"\s*(?:\S+ {2,}|- )?")


def width_of(stream: TextIO) -> int | None:
    """None for a pipe or a file, which gets every line whole."""
    return shutil.get_terminal_size().columns if stream.isatty() else None


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    lines = textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    # A long word gives up as much of its indent as it must.
    return [line if len(line) <= width else line.lstrip().rjust(width) for line in lines] or [""]


def fitted(line: str, width: int | None) -> list[str]:
    if width is None or len(line) <= width or line.startswith("{"):
        return [line]
    prose, *command = _COMMAND.split(line, maxsplit=1)
    label = _LABEL.match(line)
    indent = " " * (label.end() if label and label.end() < width // 4 else 0)
    return wrapped(prose, width, indent) + [f"{indent}  {text}" for text in command]


def table_lines(headings: Row, rows: Iterable[Row], width: int | None) -> Iterator[str]:
    """A long table is laid out a page at a time, so a later page may widen a column."""
    from rich.cells import cell_len

    table = chain([[heading.upper() for heading in headings]], rows)
    widths, least = [0] * len(headings), [0] * len(headings)
    while page := list(islice(table, _PAGE_ROWS)):
        for place, column in enumerate(zip(*page, strict=True)):
            widths[place] = max(widths[place], *map(cell_len, column))
            if width:
                least[place] = max([least[place], *map(cell_len, " ".join(column).split())])
        bands = list(_bands(widths, least, width)) if width else [(0, widths)]
        for row in page:
            yield from _row_lines(row, bands)


def _bands(widths: list[int], least: list[int], width: int) -> Iterator[Band]:
    """Puts as many columns on a line as fit, and folds the rest under them."""
    start = 0
    while start < len(widths):
        room = width - len(_FOLD_INDENT) * bool(start)
        ends = range(len(widths), start, -1)
        tries = (_narrowed(widths[start:end], least[start:end], room) for end in ends)
        narrowed = next(filter(None, tries), [room])
        yield start, narrowed
        start += len(narrowed)


def _row_lines(row: Row, bands: list[Band]) -> Iterator[str]:
    for start, widths in bands:
        cells = row[start : start + len(widths)]
        if not start:
            yield from _as_columns(cells, widths)
        elif set(cells) - {"", "-"}:
            yield from (_FOLD_INDENT + line for line in _as_columns(cells, widths))


def _narrowed(widths: list[int], longest_words: list[int], room: int) -> list[int] | None:
    """Takes the excess from the widest columns of prose. None if that is not enough."""
    least = [
        max(word, min(full, _NARROWEST_PROSE))
        for full, word in zip(widths, longest_words, strict=True)
    ]
    room -= len(GAP) * (len(widths) - 1)
    for cap in range(min(max(widths), room), 0, -1):
        narrowed = [max(low, min(full, cap)) for full, low in zip(widths, least, strict=True)]
        if sum(narrowed) <= room:
            return narrowed
    return None


def _as_columns(row: Row, widths: list[int]) -> Iterator[str]:
    from rich.cells import cell_len

    pairs = zip(row, widths, strict=True)
    cells = ([cell] if len(cell) <= width else wrapped(cell, width) for cell, width in pairs)
    for line in zip_longest(*cells, fillvalue=""):
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        yield GAP.join(padded).rstrip()
