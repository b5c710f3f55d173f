"""What the CLI needs to print values safely and in our words. See `formatting.pyi`."""

from guard402.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(globals())
