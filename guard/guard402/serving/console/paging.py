"""Cuts the console's long lists into pages."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from guard402.model import limits
from guard402.model.text import printable


class Page(NamedTuple):
    number: int  # from 1
    total: int  # how many rows the whole list has
    size: int

    @classmethod
    def asked_in(cls, query: Mapping[str, str], total: int, size: int | None = None) -> Self:
        """The nearest page that exists, since a list may shrink while it is open."""
        text = query.get("page", "")[:9]
        number = int(text) if text.isdecimal() else 1
        first = cls(1, total, size or limits.CONSOLE_PAGE_ROWS)
        return first._replace(number=min(max(number, 1), first.last))

    @property
    def last(self) -> int:
        return max(-(-self.total // self.size), 1)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.offset + self.size, self.total)


def sought_in(query: Mapping[str, str]) -> str:
    """What was typed into a list's search box."""
    return printable(query.get("find", "").strip()[: limits.LABEL_CHARACTERS])
