"""A table of names and figures. In a terminal it has bars, and is fitted to the width."""

import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

from guard402.entry_points.formatting import printable
from guard402_cli.output import show
from guard402_cli.terminal import GAP, width_of

_SHORTEST_NAME, _USUAL_NAME = 10, 24
_SHORTEST_BAR, _LONGEST_BAR = 8, 40


class Line(NamedTuple):
    name: str
    figures: Sequence[str]
    solid: Decimal | int = 0  # how long the first part of its bar is, in any unit
    faint: Decimal | int = 0


def show_chart(lines: Sequence[Line], optional: int = 0) -> None:
    """The first line has the headings. A narrow terminal loses the last `optional` figures."""
    names = [_encodable(printable(line.name)) for line in lines]
    columns = [_right_aligned(column) for column in zip(*(x.figures for x in lines), strict=True)]
    name_width, bar_width = max(map(cell_len, names)), 0
    if width := width_of(sys.stdout):
        room = width - len(GAP) - sum(len(GAP + column[0]) for column in columns)
        if room < min(name_width, _USUAL_NAME) + _SHORTEST_BAR:
            room += sum(len(GAP + columns.pop()[0]) for _ in range(optional))
        name_width = min(name_width, max(room - _SHORTEST_BAR, min(room, _SHORTEST_NAME), 0))
        bar_width = min(room - name_width, _LONGEST_BAR)
    for name, bar, *figures in zip(names, _bars(lines, bar_width), *columns, strict=True):
        if width and cell_len(name) > name_width:  # It is never cut, so that it can be copied.
            print(*chop_cells(name, width), sep="\n")
            name = ""
        print(GAP.join([name + " " * (name_width - cell_len(name)), *figures, bar]).rstrip())
    sys.stdout.flush()


def show_note(text: str) -> None:
    show(_encodable(printable(text)))


def bar_legend(solid: str, faint: str) -> str:
    """Empty where there are no bars."""
    solid_block, faint_block = _blocks()
    return f"Bars: {solid_block} {solid}, {faint_block} {faint}." if sys.stdout.isatty() else ""


def dollar_column(amounts: Sequence[Decimal]) -> list[str]:
    """With the places that the finest needs, so that points line up and nothing is rounded."""
    places = max(len(f"{amount:f}".partition(".")[2]) for amount in amounts)
    return [f"${amount:,.{places}f}" if amount else "-" for amount in amounts]


def _right_aligned(cells: Sequence[str]) -> list[str]:
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]


def _bars(lines: Sequence[Line], width: int) -> Iterator[str]:
    longest = max(line.solid + line.faint for line in lines) or 1
    solid, faint = _blocks()
    for line in lines:
        amount = line.solid + line.faint
        length = max(round(amount * width / longest), 1) if amount and width > 0 else 0
        faint_length = round(line.faint * length / amount) if amount else 0
        yield solid * (length - faint_length) + faint * faint_length


def _blocks() -> tuple[str, str]:
    return ("█", "░") if _encodable("█░") == "█░" else ("#", "~")


def _encodable(text: str) -> str:
    """As stdout will write it, so that its width is known."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
