"""Lays an outline out as text or as a page, with the meaning of each code that is shown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from guard402.entry_points.formatting import printable
from guard402_cli.output import show, show_table
from guard402_cli.reconciliation.terms import meanings_in

TEXT_ROWS = 100  # of one table; the JSON report has them all
PAGE_ROWS = 5000


class Badge(NamedTuple):
    """One of our own findings, as opposed to a task that is named like one."""

    text: str
    tone: str  # good, bad, unsure or plain

    def __str__(self) -> str:
        return self.text


class Section(NamedTuple):
    """It is left out if it has no notes and no rows, and so is a column with nothing in it."""

    title: str
    about: str = ""
    notes: Sequence[str] = ()
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    numeric: Sequence[str] = ()  # of the headings
    page_only: bool = False  # and folded away there
    rows_left_out: int = 0


class Outline(NamedTuple):
    title: str
    verdict: Badge
    notes: Sequence[str]
    sections: Sequence[Section]
    limits: Sequence[str]
    source: str


def show_text(outline: Outline) -> None:
    sections = [_cut(s, TEXT_ROWS) for s in outline.sections if _has_content(s) and not s.page_only]
    _show_notes([outline.title, outline.verdict.text, *outline.notes])
    for section in sections:
        show(f"\n{section.title}")
        _show_notes([section.about, *section.notes], "  ")
        if section.rows:
            show_table(section.headings, section.rows)
        if section.rows_left_out:
            show(f"And {section.rows_left_out:,} more, which --json lists.")
    if terms := meanings_in(_texts(outline, sections)):
        show("\nWhat the codes mean")
        _show_notes([f"{code}: {meaning}" for code, meaning in terms.items()], "- ")
    show("\nThe limits of a report")
    _show_notes(outline.limits, "- ")
    show()
    _show_notes([outline.source])


def as_page(outline: Outline) -> str:
    from guard402.entry_points.formatting import saved_page

    sections = [_cut(section, PAGE_ROWS) for section in outline.sections if _has_content(section)]
    terms = meanings_in(_texts(outline, sections))
    values = {"outline": outline, "sections": sections, "terms": terms}
    return saved_page("guard402_cli", "reconciliation.html", **values)


def _has_content(section: Section) -> bool:
    return bool(section.notes or section.rows)


def _cut(section: Section, most: int) -> Section:
    rows = section.rows[:most]
    places = [at for at in range(len(section.headings)) if any(row[at] for row in rows)]
    return section._replace(
        headings=[section.headings[at] for at in places],
        rows=[[row[at] for at in places] for row in rows],
        rows_left_out=len(section.rows) - len(rows),
    )


def _texts(outline: Outline, sections: Sequence[Section]) -> Iterator[str]:
    yield from outline.notes
    for section in sections:
        yield from (*section.notes, *section.headings)
        yield from (str(cell) for row in section.rows for cell in row)


def _show_notes(notes: Sequence[str], indent: str = "") -> None:
    for note in filter(None, notes):
        show(indent + printable(note))
