"""Fits text and tables to a terminal. No word is ever broken, so an address can be copied."""

import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TextIO

Row = Sequence[str]

_PAGE_ROWS = 1000
_GAP = "  "
_NARROWEST_PROSE = 20
# Advice ends in a command, which a line break would spoil for pasting.
_COMMAND = re.compile(r"(?<=:) (?=(?:guard402|pip) )")
_LABEL = re.compile(r"\s*(?:\S+ {2,}|- )?")


def width_of(stream: TextIO) -> int | None:
    """None for a pipe or a file, which gets every line whole."""
    return (os.get_terminal_size(stream.fileno()).columns or None) if stream.isatty() else None


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    lines = textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return lines or [""]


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
    widths, least, has_heading = [0] * len(headings), [0] * len(headings), True
    while page := list(islice(table, _PAGE_ROWS)):
        for place, column in enumerate(zip(*page, strict=True)):
            widths[place] = max(widths[place], *map(cell_len, column))
            if width:
                least[place] = max([least[place], *map(cell_len, " ".join(column).split())])
        narrowed = _narrowed(widths, least, width) if width else widths
        if narrowed is None:
            for row in page[has_heading:]:
                yield from _as_record(headings, row, width)
        else:
            for row in page:
                yield from _as_columns(row, narrowed)
        has_heading = False


def _narrowed(widths: list[int], longest_words: list[int], room: int) -> list[int] | None:
    """Takes the excess from the widest columns of prose. None if that is not enough."""
    least = [
        max(word, min(full, _NARROWEST_PROSE))
        for full, word in zip(widths, longest_words, strict=True)
    ]
    room -= len(_GAP) * (len(widths) - 1)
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
        yield _GAP.join(padded).rstrip()


def _as_record(headings: Row, row: Row, width: int | None) -> Iterator[str]:
    """One field a line, for a table that is too wide however its prose is wrapped."""
    label_width = max(map(len, headings)) + len(_GAP)
    for heading, cell in zip(headings, row, strict=True):
        if cell not in ("", "-"):
            line = heading.ljust(label_width) + cell
            yield from wrapped(line, width or len(line), " " * label_width)
    yield ""
