"""A package that we import is declared, and does not merely come along with another."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
# Only pytest itself loads the plugin that imports it.
NOT_DEPENDENCIES = {"guard402", "guard402_cli", "pytest", *sys.stdlib_module_names}


def imported_modules():
    for file in [*ROOT.glob("guard/**/*.py"), *ROOT.glob("cli/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {canonicalize_name(Requirement(line).name) for group in groups for line in group}
    providers = packages_distributions()
    imported = {name.partition(".")[0] for name in imported_modules()} - NOT_DEPENDENCIES
    assert "httpx" in imported
    assert [m for m in imported if declared.isdisjoint(map(canonicalize_name, providers[m]))] == []
