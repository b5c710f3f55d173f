"""One module a command, each with a function named `command`, or a Typer if it has subcommands.

A module may name its own `Parser`. `--help` imports them all, so they import nothing heavy until
they run.
"""

GROUPS = {
    "set up": ("demo", "init", "wallet", "allowance"),
    "pay": ("pay", "run", "serve", "mcp"),
    "steer": ("approve", "deny", "freeze", "forget", "agents", "console", "alerts"),
    "see the spending": ("spend", "payments", "budget", "status", "reconcile", "verify"),
    "look at a seller": ("preflight", "check", "scan", "rules", "lookup"),
    "follow a seller's terms": ("capture", "diff", "history", "watch"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
