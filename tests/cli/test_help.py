import re
import shlex

import pytest

from guard402_cli.app import build_app
from guard402_cli.commands import COMMANDS
from guard402_cli.examples import EXAMPLES
from guard402_cli.paying.curl_flags import with_json_body

APP = build_app([])
PAGES = {"": APP} | APP.commands
PAGES |= {f"agents {verb}": command for verb, command in APP.commands["agents"].commands.items()}


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("page", PAGES)
def test_help_fits_and_has_an_example_and_no_python(cli, monkeypatch, page, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    shown = cli(*page.split(), "-h")
    assert shown.code == 0
    assert max(map(len, shown.out.splitlines())) < columns
    assert f"\nEXAMPLES\n  guard402 {page}" in shown.out
    assert not re.findall(r"\b(?:None|True|False|str|int|float|Path|INTEGER)\b|\[\[", shown.out)


def test_each_command_has_one_line_in_a_group(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listing = cli("--help").out.partition("SET UP\n")[2].partition("FLAGS")[0]
    lines = [line for line in listing.splitlines() if line.startswith(" ")]
    assert [line.split()[0] for line in lines] == list(COMMANDS)


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {""}))
def test_each_example_parses(page):
    for example in EXAMPLES[page]:
        words = with_json_body(shlex.split(example.removeprefix(page)))
        context = PAGES[page].make_context(page, words)  # Raises on a flag that it lacks.
        assert context.command is PAGES[page]
