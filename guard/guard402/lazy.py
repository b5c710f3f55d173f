"""Lets a module export names that load on first use, from one list that type checkers see too."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

_EXPORT = re.compile(r"^from (\S+) import [(\s]*(\w+) as ", re.MULTILINE)


def lazy_exports(
    namespace: dict[str, Any],
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """Returns `__all__`, `__getattr__` and `__dir__` for the module whose globals are `namespace`.

    The `.pyi` file beside that module lists each export as `from module import name as name`.
    """
    # The module's own loader can read the list even from a zip file.
    stub = namespace["__spec__"].loader.get_data(namespace["__file__"] + "i").decode()
    homes = {name: module for module, name in _EXPORT.findall(stub)}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        value = namespace[name] = getattr(import_module(homes[name]), name)
        return value

    return sorted(homes), load, lambda: sorted(homes)
