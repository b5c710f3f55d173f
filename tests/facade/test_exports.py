"""The lists in the `.pyi` files, as programs see them when they run."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import guard402
from guard402.entry_points import commands, formatting
from guard402.model import errors


@pytest.mark.parametrize("module", [guard402, commands, formatting])
def test_every_name_that_a_type_checker_sees_loads(module):
    stub = ast.parse(Path(module.__file__).with_suffix(".pyi").read_bytes())
    listed = sorted(alias.name for line in stub.body for alias in line.names)
    assert listed == module.__all__ == dir(module)
    assert [name for name in listed if not hasattr(module, name)] == []
    assert not hasattr(module, "misspelt")


def test_help_loads_nothing_heavy():
    script = "import sys, guard402_cli.app as app; app.build_app([]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"httpx", "pydantic", "guard402.sellers", "guard402.facade"}.isdisjoint(loaded)


def test_the_error_tree_shows_every_exported_error():
    exported = {name: getattr(guard402, name) for name in guard402.__all__}
    raised = {
        n for n, v in exported.items() if isinstance(v, type) and issubclass(v, BaseException)
    }
    manual = (Path(__file__).parents[2] / "docs/reference/library.md").read_text()
    for text in (errors.__doc__, manual):
        assert {"GuardError", *re.findall(r"── (\w+)  ", text)} == raised
