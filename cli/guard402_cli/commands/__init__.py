"""One module a command, each with a function named `command`, or a Typer if it has subcommands.

A module may name its own `Parser`. `--help` imports them all, so they import nothing heavy until
they run.
"""

COMMANDS = (
    *("demo", "init", "wallet", "allowance"),
    *("pay", "approve", "deny", "forget", "freeze"),
    *("preflight", "check", "scan", "rules", "lookup"),
    *("capture", "diff", "history", "watch", "alerts"),
    *("spend", "payments", "budget", "status", "reconcile", "verify"),
    *("run", "serve", "console", "mcp", "agents"),
)
