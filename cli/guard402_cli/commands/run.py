import json
import os
import sys
from typing import Annotated

import typer

from guard402 import GuardError, InputError
from guard402_cli.help import Command
from guard402_cli.output import ConfigFile, exit_code_of, mute_library_log, tell
from guard402_cli.shared_flags import PayAs, Tunnel


class Parser(Command):
    allow_interspersed_args = False  # Flags after the command are the command's.


def command(
    words: Annotated[list[str], typer.Argument(metavar="COMMAND...")],
    budget: Annotated[
        str | None,
        typer.Option("--budget", metavar="DOLLARS", help="The most that the command may spend."),
    ] = None,
    agent: PayAs = None,
    run: Annotated[
        str | None,
        typer.Option(
            "--run", metavar="ID", envvar="GUARD402_RUN", help="Use this run, and not a new one."
        ),
    ] = None,
    allow_private: Annotated[
        bool,
        typer.Option("--allow-private", help="Also pay at loopback and private addresses."),
    ] = False,
    tunnel: Tunnel = None,
    config: ConfigFile = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="End with one line of JSON, on stderr.")
    ] = False,
) -> None:
    """Run any program, and pay for its requests.

    The program gets a proxy of its own, and no key. Its streams, signals and exit code stay its
    own. At the end, stderr says what was spent, refused and held.
    """
    from guard402.entry_points.commands import require_extra

    require_extra("serve", "cryptography", "h11")
    if os.name != "posix":
        raise InputError("usage", "guard402 run needs Linux or macOS.", "On Windows, use WSL.")

    from guard402.entry_points.commands import Launch, LaunchError, launch, pass_on_ctrl_c
    from guard402_cli.run_summary import summary_lines

    flags = Launch(words, budget, agent, run, allow_private, tunnel or (), config)
    if as_json:
        mute_library_log()
    try:
        summary = launch(flags, _tell_withheld, _tell_waiting)
    except GuardError as error:
        tell(json.dumps({"error": error.to_json()}) if as_json else f"guard402: {error}")
        code = error.exit_code if isinstance(error, LaunchError) else exit_code_of(error)
        raise typer.Exit(code) from None
    if as_json or sys.stderr.isatty():
        tell("")  # The command's last line may be unfinished.
    tell(json.dumps(summary.to_json()) if as_json else "\n".join(summary_lines(summary)))
    pass_on_ctrl_c(summary.exit_code)
    raise typer.Exit(summary.exit_code)


def _tell_withheld(names: list[str]) -> None:
    tell(f"guard402: The command does not get {', '.join(names)}: each holds a secret of guard402.")


def _tell_waiting() -> None:
    tell("guard402: The command has ended, but a request is still open. Ctrl-C cuts it off.")
