"""The manual's pages, and the code blocks and stage directions in them."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_PART = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```$"
    r"|<!-- stage: (?P<direction>.*?) -->"
    r"|<!-- not output -->",
    re.M | re.S,
)


class Part(NamedTuple):
    """`kind` is a block's language, or "stage", "not output", or "printed".

    A block is "printed" if it is text, and comes straight after a block of Python.
    """

    kind: str
    text: str
    span: tuple[int, int]
    indent: str


def parts(source):
    found, end = [], 0
    for match in _PART.finditer(source):
        follows = found[-1].kind if found and not source[end : match.start()].strip() else None
        if match["code"] is None:
            kind, group = ("stage", "direction") if match["direction"] else ("not output", 0)
        elif follows == "not output":
            kind, group = "not output", "code"
        elif (follows, match["language"]) == ("python", "text"):
            kind, group = "printed", "code"
        else:
            kind, group = match["language"], "code"
        found.append(
            Part(kind, textwrap.dedent(match[group]), match.span(group), match["indent"] or "")
        )
        end = match.end()
    return found
