"""The catalogue of rules and codes, for a terminal and as the docs page."""

import textwrap

from guard402.entry_points.commands import EFFECTS, GROUPS, Explanation
from guard402_cli.output import show, show_table

_WIDTH = 100
_INTRO = """# Rules and codes

Every finding, refusal, hold and alert carries one of these slugs. `guard402 rules SLUG` explains
one in the shell. [Preflight](preflight.md) covers the commands that apply them without paying.

This page is generated: `guard402 rules --markdown > docs/reference/rules.md`."""


def show_catalogue(entries: list[Explanation]) -> None:
    for group, title in GROUPS.items():
        show(title)
        rows = (
            (entry.slug, entry.effect, entry.summary) for entry in entries if entry.group == group
        )
        show_table(("slug", "effect", "meaning"), rows)
        show()
    show("For one in full, with its fix: guard402 rules SLUG")


def show_explanation(entry: Explanation) -> None:
    show("\n\n".join([f"{entry.slug} ({entry.effect})", *_explained(entry)]))


def markdown(entries: list[Explanation]) -> str:
    effects = "\n".join(f"| {effect} | {meaning} |" for effect, meaning in EFFECTS.items())
    parts = [_INTRO, f"| effect | meaning |\n|---|---|\n{effects}"]
    for group, title in GROUPS.items():
        parts.append(f"## {title}")
        for entry in entries:
            if entry.group == group:
                parts += [
                    f"### {entry.slug}",
                    *map(_filled, _explained(entry, f"*{entry.effect}.* ")),
                ]
    return "\n\n".join(parts)


def _explained(entry: Explanation, lead: str = "") -> list[str]:
    return [lead + entry.summary, *([f"Fix: {entry.fix}"] if entry.fix else [])]


def _filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)
