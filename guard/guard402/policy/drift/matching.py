"""Lines up the options of two challenges by what they are, since sellers reorder them."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Match(NamedTuple, Generic[T]):
    """The options of each side that share one key. A side may have none, or several."""

    old: list[T]
    new: list[T]


def match_options(old: Iterable[T], new: Iterable[T], key: Callable[[T], K]) -> dict[K, Match[T]]:
    """Groups both sides by `key`. The old side's keys come first, in their order."""
    matches: dict[K, Match[T]] = {}
    for side, options in enumerate((old, new)):
        for option in options:
            matches.setdefault(key(option), Match([], []))[side].append(option)
    return matches
