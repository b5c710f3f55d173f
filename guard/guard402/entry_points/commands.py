"""The logic and result types of commands that have no public function. See `commands.pyi`."""

from guard402.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(globals())
