"""Mutates a case as a tree, since random bytes rarely get through base64 and JSON."""

import ast
import copy
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random
from typing import Any

Place = tuple[Any, Any]  # a list or an object, and an index or a key in it

_EDGES = (2**31, 2**32, 2**53, 2**63, 2**64, 2**256, 10**18, 10**30, 253_402_300_800)
_NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 1e-320, 1e22, 1.7e308, *_EDGES, *(n - 1 for n in _EDGES)]
_CHARACTERS = "\0\n\r\t \x1b\x7f\x85\ud800\udfff\u202e\ufeff²٣İß\u017f😀%[]{}\\\"'/:@#?.,-+_=*$0"
_TEXTS = (
    *("", "0x", "0x0", "-0", "NaN", "sNaN", "Infinity", "1e999999999", "1e-999999999", "1_0"),
    *("0x" + "f" * 64, "0x" + "0" * 40, "1" * 32, "0." + "0" * 40 + "1", "eip155:0", "solana:"),
    *("http://[", "https://a:99999/", "https://[::1]x/", "https://\u2100/", "https://xn--/", "//"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-02-30T00:00:00Z"),
    *("2026-01-01", "0001-01-01T00:00:00Z", "#", "#/properties/input", "(a*)*b", "(a{99}){99}"),
)
_RAW = ("NaN", "-Infinity", "1e999", "1e-999", "0e99999999999999999999", "1e9999999", "", "\ud800")
_VALUES = (
    *(None, True, False, [], {}, [None], [[]], [{}], {"": None}),
    *_NUMBERS,
    *map(str, _NUMBERS),
    *_TEXTS,
    *({"$raw": text} for text in _RAW),
)
_COUNTS = (2, 3, 10, 60, 65, 100, 300, 990, 4400, 70_000, 1_000_000)


def words_in(files: Iterable[Path]) -> list[str]:
    """The names that the code looks for, which no seed has to hold."""
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    words = set()
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            words.add(node.target.id)  # a model's field
    return sorted(word for word in words if re.fullmatch(r"[\w$:/.-]{1,50}", word))


def places(node: Any) -> Iterator[Place]:
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


class Mutator:
    def __init__(
        self, seeds: list[Any], words: list[str], mutate_bytes: Callable[[bytes], bytes]
    ) -> None:
        self._words, self._mutate_bytes = words, mutate_bytes
        self._known: dict[str, list[Any]] = {}
        for parent, key in places(seeds):
            self._known.setdefault(key if isinstance(key, str) else "", []).append(parent[key])
        self._keys = list(self._known)

    def mutate(self, case: dict[str, Any], random: Random) -> None:
        edits = (self._replace, self._borrow, self._add, self._drop, self._nudge, self._grow)
        for edit in random.choices(edits, (6, 4, 4, 2, 6, 1), k=random.choice((1, 1, 2, 4))):
            edit(random, *random.choice(list(places(case)) or [(case, "")]))

    def _any(self, random: Random, key: str | None = None) -> Any:
        seen = self._known.get(key or random.choice(self._keys), _VALUES)
        return copy.deepcopy(random.choice(random.choice((_VALUES, _VALUES, self._words, seen))))

    def _replace(self, random: Random, parent: Any, key: Any) -> None:
        parent[key] = self._any(random)

    def _borrow(self, random: Random, parent: Any, key: Any) -> None:
        """What a seed has under the same key, which is likely to be sound."""
        parent[key] = copy.deepcopy(random.choice(self._known.get(key, _VALUES)))

    def _add(self, random: Random, parent: Any, key: Any) -> None:
        if isinstance(parent, list):
            parent.insert(random.randrange(len(parent) + 1), copy.deepcopy(parent[key]))
        else:
            name = random.choice(random.choice((self._words, self._keys, self._keys, _CHARACTERS)))
            parent[name] = self._any(random, name)

    def _drop(self, random: Random, parent: Any, key: Any) -> None:
        if parent:
            del parent[key]

    def _nudge(self, random: Random, parent: Any, key: Any) -> None:
        value = parent[key] if parent else None
        if not isinstance(value, str):
            near = [value + 1, value - 1, -value, value * 10] if type(value) is int else []
            parent[key] = random.choice([*near, [value], random.choice(_NUMBERS)])
        elif random.random() < 0.5:
            at = random.randrange(len(value) + 1)
            parent[key] = (
                value[:at] + random.choice(_CHARACTERS) + value[at + random.randrange(2) :]
            )
        else:
            mutated = self._mutate_bytes(value.encode(errors="replace"))
            parent[key] = mutated.decode(errors="surrogateescape")

    def _grow(self, random: Random, parent: Any, key: Any) -> None:
        mark = random.choice(("$times", "$times", "$nest"))
        parent[key] = {mark: random.choice(_COUNTS), "of": parent[key] if parent else None}
