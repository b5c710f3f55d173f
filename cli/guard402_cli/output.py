"""Prints results on stdout and messages on stderr, and names the exit codes. It uses no markup."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn, TextIO

import typer

from guard402 import GuardError, InputError
from guard402.entry_points.commands import MissingExtra
from guard402.entry_points.formatting import printable
from guard402_cli.terminal import fitted, table_lines, width_of

# Advice that ends a line with one of our commands that reads the config.
_ADVICE = re.compile(r"(?:: |^ +)guard402 (?!demo|rules|run |.*--help|.*--config)[a-z].*[^.}]$")
_config_flag = ""


def advise_with(config: Path | None) -> Path | None:
    """Adds this --config to each command that we advise, which would else open another store."""
    global _config_flag
    _config_flag = f" --config {shlex.quote(str(config))}" if config and config.is_file() else ""
    return config


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="Use this config file.",
        readable=False,
        callback=advise_with,
    ),
]


class ExitCode(IntEnum):
    GOOD = 0
    NO = 1
    BAD_INPUT = 2
    UNDETERMINED = 3
    UNDELIVERED = 4  # money may have moved, and no content came


def exit_code_of(error: GuardError) -> ExitCode:
    from guard402 import PaymentFailed, PaymentRefused

    if isinstance(error, PaymentRefused):
        return ExitCode.NO
    if isinstance(error, PaymentFailed):
        return ExitCode.UNDELIVERED
    is_input = isinstance(error, InputError | MissingExtra)
    return ExitCode.BAD_INPUT if is_input else ExitCode.UNDETERMINED


def finish(code: ExitCode) -> NoReturn:
    raise typer.Exit(int(code))


def show(text: str = "") -> None:
    """Prints on stdout. It keeps line breaks, so pass a seller's text through `printable` first."""
    print(_safe(text, sys.stdout), flush=True)


def tell(text: str) -> None:
    """Prints on stderr. A failure to print is ignored, so that it cannot change the exit code."""
    try:
        print(_safe(text, sys.stderr), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def can_ask() -> bool:
    """Whether a person would see a question, and could answer it."""
    from guard402.entry_points.commands import at_terminal

    return at_terminal() and sys.stderr.isatty()


def ask(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def show_json(document: Any) -> None:
    print(json.dumps(document, indent=2), flush=True)


def show_error(error: dict[str, Any], as_json: bool) -> None:
    """Prints an error on stderr, or as JSON on stdout if that is asked for and can be written."""
    try:
        if as_json:
            show_json({"error": error})
            return
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
    tell(f"guard402: {error['message']}")


def discard(stream: TextIO) -> None:
    """Sends a broken stream to the null device, or Python would fail to flush it again at exit."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def write_file(path: Path, content: str | bytes) -> None:
    """Writes a file. An ordinary file keeps its old content unless all of the new is written."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(data)
        else:
            _replace(path, data)
    except OSError as error:
        error.filename = str(path)
        raise


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".guard402-{os.urandom(8).hex()}")
    try:
        draft.touch(path.stat().st_mode if path.exists() else 0o666, exist_ok=False)
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def mute_library_log() -> None:
    """Stops logging from repeating the alerts that a command prints itself."""
    import logging

    logging.getLogger("guard402").addHandler(logging.NullHandler())


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = ([printable("-" if cell is None else str(cell)) for cell in row] for row in rows)
    for line in table_lines(headings, cells, width_of(sys.stdout)):
        print(line)
    sys.stdout.flush()


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `report(done, total)`, which moves a progress bar if stderr is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _safe(text: str, stream: TextIO) -> str:
    lines = (line + _config_flag if _ADVICE.search(line) else line for line in text.split("\n"))
    width = width_of(stream)
    return "\n".join(part for line in lines for part in fitted(printable(line), width))
