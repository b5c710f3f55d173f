"""Finds the command, and turns its errors into a message and an exit code."""

import errno
from importlib import import_module
from typing import Annotated, Any

import typer

from guard402 import GuardError, InputError
from guard402_cli.commands import COMMANDS, GROUPS
from guard402_cli.help import Command, Group
from guard402_cli.output import ExitCode, advise_with, exit_code_of, finish, show, show_error
from guard402_cli.paying.curl_flags import with_json_body

_LONGEST_QUOTED_ARGUMENT = 15
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Root(Group):
    groups = GROUPS


def dispatch(arguments: list[str]) -> int:
    advise_with(None)
    if arguments[:1] == ["pay"]:
        arguments = with_json_body(arguments)
    # The stdout of `run`, and any flag after its command, belong to that command.
    as_json = "--json" in arguments and arguments[0] != "run"
    try:
        return int(build_app(arguments)(arguments, "guard402", standalone_mode=False) or 0)
    except typer.Abort:
        raise KeyboardInterrupt from None
    except SystemExit as stop:  # typer's own answer to a closed pipe
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        raise
    except typer.TyperException as error:
        command = f" {arguments[0]}" if arguments and arguments[0] in COMMANDS else ""
        message = _without_values(error.format_message(), arguments)
        usage = InputError("usage", message, f"See: guard402{command} --help")
        return _report(usage, as_json)
    except GuardError as error:
        return _report(error, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fix = "Free some disk space, then try again." if error.errno in _NO_ROOM else ""
        return _report(InputError("file_error", f"{place}{error.strerror or error}", fix), as_json)


def _without_values(message: str, arguments: list[str]) -> str:
    """Hides long arguments in a usage error, since a stray one may be a key or a password."""
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("-") else argument
        if len(value) > _LONGEST_QUOTED_ARGUMENT:
            message = message.replace(value, "…")
    return message


def _report(error: GuardError, as_json: bool) -> int:
    show_error(error.to_json(), as_json)
    return exit_code_of(error)


def build_app(arguments: list[str]) -> Any:
    """Loads only the command that is asked for, or all of them for help and completion."""
    app = typer.Typer(
        cls=_Root,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        module = import_module(f"guard402_cli.commands.{name}")
        command = module.command
        if isinstance(command, typer.Typer):
            for verb in command.registered_commands:
                verb.cls = Command
            app.add_typer(command, name=name, cls=Group)
        else:
            app.command(name, cls=getattr(module, "Parser", Command))(command)
    return typer.main.get_command(app)


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Check an x402 challenge, keep to a budget, and pay at most once.

    Exit codes: 0 good, 1 no, 2 bad input, 3 undetermined, 4 money may have moved and no content
    came.
    """
    if version:
        from importlib import metadata

        show(f"guard402 {metadata.version('guard402')}")
        finish(ExitCode.GOOD)
    if context.invoked_subcommand is None:
        show(context.get_help())
        finish(ExitCode.BAD_INPUT)
