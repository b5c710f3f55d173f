"""Prints docs/reference/cli.md: the help page of every command. `make docs` runs it."""

from collections.abc import Iterator
from typing import Any

from guard402_cli.app import build_app
from guard402_cli.commands import GROUPS
from guard402_cli.help import help_page

WIDTH = 80
INTRODUCTION = """\
# Commands and flags

This is what `-h` prints for each command. [Using the commands](commands.md) explains what they have
in common. `make docs` generates this page from the source, so do not edit it."""


def help_blocks(command: Any, name: str, parent: Any) -> Iterator[str]:
    """The command's heading and help, and then those of its subcommands."""
    context = command.context_class(command, info_name=name, parent=parent)
    yield f"### {context.command_path}"
    yield fenced_help(context)
    for verb, subcommand in getattr(command, "commands", {}).items():
        yield from help_blocks(subcommand, verb, context)


def fenced_help(context: Any) -> str:
    return f"```text\n{help_page(context, WIDTH)}\n```"


def page() -> str:
    app = build_app([])
    root = app.context_class(app, info_name="guard402", **app.context_settings)
    blocks = [INTRODUCTION, fenced_help(root)]
    for title, names in GROUPS.items():
        blocks.append(f"## {title.capitalize()}")
        for name in names:
            blocks += help_blocks(app.commands[name], name, root)
    return "\n\n".join(blocks)


if __name__ == "__main__":
    print(page())
