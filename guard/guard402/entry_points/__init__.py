"""The private names that `guard402_cli` may use. They are no part of the public API.

Besides these, the CLI imports only `guard402`, `guard402.testing` and, for the MCP server,
`guard402.serving.tools`. Each name loads on first use, so that `guard402 --help` stays fast.
"""
