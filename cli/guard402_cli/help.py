"""Lays out every help page: what a command does, its usage, its flags and its examples."""

import inspect
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

from guard402_cli.examples import EXAMPLES
from guard402_cli.terminal import wrapped

_WIDEST_PAGE = 100
_WIDEST_TERM = 30
_BUILT_IN = {
    "--help": "Show this help.",
    "--install-completion": "Set up completion for your shell.",
    "--show-completion": "Print the completion script.",
}

Entry = tuple[str, str]  # a command or a flag, and what it does


class _Help:
    def get_help(self, ctx: Any) -> str:
        return help_page(ctx, min(shutil.get_terminal_size().columns - 1, _WIDEST_PAGE))


class Command(_Help, TyperCommand):
    pass


class Group(_Help, TyperGroup):
    groups: Mapping[str, Iterable[str]] | None = None  # the commands under each heading


def help_page(context: Any, width: int) -> str:
    command, path = context.command, context.command_path
    parameters = [p for p in command.get_params(context) if not getattr(p, "hidden", False)]
    arguments = [p for p in parameters if p.param_type_name == "argument"]
    flags = [_flag(p) for p in parameters if p not in arguments]
    parts = ["\n".join(wrapped(paragraph, width)) for paragraph in _paragraphs(command)]
    parts.append(f"USAGE\n  {_usage(path, command, arguments)}")
    parts += _sections(_subcommands(command), width)
    parts += _sections({"arguments": [(p.metavar, p.help) for p in arguments if p.help]}, width)
    parts += _sections({"flags": flags}, width)
    examples = EXAMPLES[path.partition(" ")[2]]
    parts.append("\n  ".join(["EXAMPLES", *(f"guard402 {line}" for line in examples)]))
    return "\n\n".join(parts)


def _paragraphs(command: Any) -> list[str]:
    return [" ".join(text.split()) for text in inspect.cleandoc(command.help).split("\n\n")]


def _usage(path: str, command: Any, arguments: list[Any]) -> str:
    names = [p.metavar if p.required else f"[{p.metavar}]" for p in arguments]
    if isinstance(command, TyperGroup):
        return f"{path} [COMMAND] [flags]"
    return " ".join([path, "[flags]", *names])


def _subcommands(command: Any) -> dict[str, list[Entry]]:
    commands = getattr(command, "commands", {})
    groups = getattr(command, "groups", None) or {"commands": commands}
    return {
        title: [(name, _paragraphs(commands[name])[0].rstrip(".")) for name in names]
        for title, names in groups.items()
    }


def _flag(option: Any) -> Entry:
    names = ", ".join(sorted([*option.opts, *option.secondary_opts], key=len))
    term = names if option.is_flag else f"{names} {option.metavar}"
    variable = f" Or set {option.envvar}." if option.envvar else ""
    meaning = _BUILT_IN.get(max(option.opts, key=len), option.help) + variable
    return f"    {term}" if term.startswith("--") else term, meaning


def _sections(sections: dict[str, list[Entry]], width: int) -> Iterator[str]:
    """Their descriptions all start in one column."""
    terms = (len(term) for entries in sections.values() for term, _ in entries)
    column = max((length for length in terms if length <= _WIDEST_TERM), default=0) + 4
    for title, entries in sections.items():
        if entries:
            yield "\n".join([title.upper(), *_listed(entries, column, width)])


def _listed(entries: Iterable[Entry], column: int, width: int) -> Iterator[str]:
    for term, meaning in entries:
        lead = f"  {term}  "
        if len(lead) > column:
            yield lead.rstrip()
            lead = ""
        yield from wrapped(lead.ljust(column) + meaning, width, " " * column)
