"""Lays an outline out as text or as a page."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guard402.entry_points.formatting import printable
from guard402_cli.html import Html, page, table, tag
from guard402_cli.output import show, show_table

TEXT_ROWS = 100  # of one table; the JSON report has them all
PAGE_ROWS = 5000
_WIDTH = 100
_TONES = {
    **dict.fromkeys(("HOLDS EXACTLY", "ANCHORED"), "good"),
    **dict.fromkeys(("DOES NOT HOLD", "ANCHOR-FAILED", "DOUBLE-CLAIM"), "bad"),
    **dict.fromkeys(("CANNOT CLOSE", "COULD-NOT-CHECK"), "unsure"),
}


class GradeCell(str):
    """One of our own grades, as opposed to a task that is named like one."""

    __slots__ = ()


class Section(NamedTuple):
    title: str
    notes: Sequence[str] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    page_only: bool = False


class Outline(NamedTuple):
    title: str
    headline: str
    tone: str
    notes: Sequence[str]
    sections: Sequence[Section]


def show_text(outline: Outline) -> None:
    _show_notes([outline.title, outline.headline, *outline.notes])
    for section in outline.sections:
        if not section.page_only:
            show(f"\n{section.title}")
            _show_notes(section.notes, "  ")
            if section.rows:
                show_table(section.headings, section.rows[:TEXT_ROWS])
            _show_notes(_left_out(section, TEXT_ROWS))


def as_page(outline: Outline) -> str:
    return page(
        outline.title,
        tag("p", outline.headline, class_=outline.tone),
        *(tag("p", note) for note in outline.notes),
        *(tag("section", *_parts(section)) for section in outline.sections),
    )


def _parts(section: Section) -> Iterator[Html]:
    yield tag("h2", section.title)
    yield from (tag("p", note) for note in section.notes)
    if section.rows:
        yield table(section.headings, (list(map(_toned, row)) for row in section.rows[:PAGE_ROWS]))
    yield from (tag("p", note, class_="dim") for note in _left_out(section, PAGE_ROWS))


def _toned(cell: object) -> object:
    return tag("span", cell, class_=_TONES.get(cell)) if isinstance(cell, GradeCell) else cell


def _left_out(section: Section, shown: int) -> list[str]:
    more = len(section.rows) - shown
    return [f"And {more:,} more, which --json lists."] if more > 0 else []


def _show_notes(notes: Sequence[str], indent: str = "") -> None:
    wrapper = textwrap.TextWrapper(
        _WIDTH, indent, indent + "  ", break_long_words=False, break_on_hyphens=False
    )
    for note in notes:
        show(wrapper.fill(printable(note)))
