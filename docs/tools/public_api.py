"""A Griffe extension that shows each class on the API page as its users meet it."""

import inspect
from importlib import import_module
from typing import Any

import griffe

# Users construct these. They only receive the others, whose constructors are private.
CONSTRUCTED = ("Guard", "Guarded", "Client", "Seller")


class PublicApi(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if not cls.name.endswith(CONSTRUCTED):
            cls.members.pop("__init__", None)
        if cls.name.endswith(("Client", "Service")):
            add_generated_methods(cls)


def add_generated_methods(cls: griffe.Class) -> None:
    """`sync_and_async` makes `lookup` and `alookup` from `_lookup`, out of a parser's sight."""
    live = vars(getattr(import_module(cls.module.path), cls.name))
    for name, method in live.items():
        if name.startswith("_") or not hasattr(method, "__wrapped__"):
            continue
        source = cls.members[method.__wrapped__.__name__]
        twin = griffe.Function(name, lineno=source.lineno, returns=source.returns)
        twin.parameters = griffe.Parameters(*(p for p in source.parameters if p.name != "runtime"))
        text = source.docstring.value
        if inspect.iscoroutinefunction(method):
            twin.labels.add("async")
            text = f"The async form of `{source.name.removeprefix('_')}`."
        twin.docstring = griffe.Docstring(text, parent=twin, parser="google")
        cls.set_member(name, twin)
