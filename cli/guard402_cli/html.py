"""Self-contained pages: no script, and no request. Anything that is not `Html` is escaped."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape

from guard402.entry_points.formatting import printable

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --dim: light-dark(#555, #aaa) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: .5rem }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
h1, p, li { overflow-wrap: anywhere }
p, li { margin: .3rem 0; max-width: 52rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .4rem 0 }
th, td { border-bottom: 1px solid var(--line); padding: .3rem 1.2rem .3rem 0; text-align: left }
th { color: var(--dim); font-size: .85rem }
td { vertical-align: top; white-space: nowrap }
td.long { white-space: normal; overflow-wrap: anywhere; min-width: 14rem }
.scroll { overflow-x: auto }
.dim { color: var(--dim) }
.good { color: light-dark(#116329, #56d364); font-weight: 600 }
.bad { color: light-dark(#b3261e, #ff7b72); font-weight: 600 }
.unsure { color: light-dark(#7d4e00, #e3b341); font-weight: 600 }
"""
_LONG_CELL = 32  # characters; a longer cell may wrap


class Html(str):
    """Markup that this module built."""

    __slots__ = ()


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Builds an element. `class_` gives `class`, and `stroke_width` gives `stroke-width`.

    The names of the element and its attributes are not escaped, so they must be our own.
    """
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{listed}>{''.join(map(_markup, children))}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings)))
    body = tag("tbody", *(tag("tr", *map(_cell, row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def page(title: str, *body: object, style: str = "") -> str:
    """Builds a page. `style` adds our own CSS, since the page's policy bars `style` attributes."""
    css = _STYLE + style
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    lines = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        tag("title", title),
        tag("style", Html(css)),
        tag("body", tag("h1", title), *body),
        "</html>\n",
    )
    return "\n".join(lines)


def _cell(value: object) -> Html:
    is_long = not isinstance(value, Html) and len(str(value)) > _LONG_CELL
    return tag("td", "-" if value is None else value, class_="long" if is_long else None)


def _markup(child: object) -> str:
    return child if isinstance(child, Html) else escape(printable(str(child)))
