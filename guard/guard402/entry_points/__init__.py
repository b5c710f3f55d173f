"""The private names that `guard402_cli` may use. They are no part of the public API.

Besides these, the CLI imports only `guard402`, and the few modules that pyproject.toml lists for
import-linter. Each name loads on first use, so that `guard402 --help` stays fast.
"""
