"""An agent-side guard for x402 payments.

The public names are those that `__init__.pyi` lists, and those in `guard402.httpx2`, `guard402.mcp`
and `guard402.testing`. Each loads on first use, so that importing guard402 costs nothing.
"""

from guard402.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(globals())
