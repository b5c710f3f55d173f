"""Every public class, function, method and property has a docstring that we wrote."""

import ast
import functools
import importlib
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

import pytest

PUBLIC_MODULES = ("guard402", "guard402.httpx2", "guard402.mcp", "guard402.testing")


def is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).partition(".")[0] == "guard402"


def has_docstring(definition: Any) -> bool:
    """Read the source, since dataclasses and named tuples generate a `__doc__` of their own."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(definition))).body
    assert isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
    return bool(ast.get_docstring(node))


def function_of(member: Any) -> Any:
    """Return the function behind a method or a property, or None for any other attribute."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, functools.cached_property):
        member = member.func
    elif isinstance(member, classmethod | staticmethod):
        member = member.__func__
    return member if inspect.isfunction(member) else None


def undocumented(name: str, exported: Any) -> Iterator[str]:
    if not inspect.isclass(exported):
        if not has_docstring(exported):
            yield name
        return
    classes = [base for base in exported.__mro__ if is_ours(base)]
    if not any(map(has_docstring, classes)):
        yield name
    definitions: dict[str, list[Any]] = {}
    for base in classes:
        for attribute, member in vars(base).items():
            function = function_of(member)
            if not attribute.startswith("_") and is_ours(function):
                definitions.setdefault(attribute, []).append(function)
    for attribute, functions in definitions.items():
        if not any(map(has_docstring, functions)):
            yield f"{name}.{attribute}"


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_every_public_name_has_a_docstring(module_name: str) -> None:
    module = importlib.import_module(module_name)
    exports = {name: getattr(module, name) for name in module.__all__}
    missing = [
        found
        for name, exported in exports.items()
        if inspect.isclass(exported) or inspect.isfunction(exported)
        for found in undocumented(name, exported)
    ]
    assert not missing, f"Add a docstring to: {', '.join(missing)}"
