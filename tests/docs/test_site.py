"""The manual builds as a site, and its generated pages are whole and current."""

import json
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from guard402_cli.examples import EXAMPLES

ROOT = Path(__file__).parents[2]


def run_python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build is strict: a broken link or anchor, or a page missing from the nav, fails it."""
    folder = tmp_path_factory.mktemp("site")
    run_python("-m", "mkdocs", "build", "--site-dir", folder)
    return folder


def test_the_api_page_has_the_public_surface_and_nothing_else(site):
    surface = json.loads((ROOT / "tests/release/surface.json").read_text())["python"]
    public = {line for line in surface if re.fullmatch(r"[\w.]+", line)}
    page = (site / "reference/api.html").read_text("utf-8")
    shown = set(re.findall(r'<h\d id="(guard402[\w.]+)"', page))
    assert shown - public == set()
    # A field has no heading of its own: the docstring of its class describes it.
    assert [name for name in sorted(public - shown) if not is_described(name)] == []
    assert ">runtime<" not in page


def is_described(field):
    owner, _, name = field.rpartition(".")
    classes = getattr(resolve_name(owner), "__mro__", ())
    return any(f" {name}: " in (cls.__doc__ or "") for cls in classes)


def test_a_link_to_an_example_leads_to_its_source(site):
    assert 'href="../examples/metered_calls.html"' in (site / "reference/testing.html").read_text()
    assert "serve_chain" in (site / "examples/metered_calls.html").read_text("utf-8")


def test_no_page_loads_anything_from_elsewhere(site):
    loads = re.compile(r'(?:\bsrc=|<link [^>]*href=)"((?:https?:)?//[^"]*)')
    pages = list(site.rglob("*.html"))
    assert pages
    assert [url for page in pages for url in loads.findall(page.read_text("utf-8"))] == []


def test_the_page_of_commands_is_current_and_has_every_command():
    page = (ROOT / "docs/reference/cli.md").read_text("utf-8")
    assert page == run_python("docs/tools/cli_page.py"), "Run: make docs"
    assert set(re.findall(r"(?m)^### guard402 (.*)", page)) == set(EXAMPLES) - {""}
