"""Flags of the commands that probe, and the library arguments that they give."""

from pathlib import Path
from typing import Annotated, Any

import typer

from guard402 import InputError
from guard402_cli.output import ExitCode

Method = Annotated[
    str | None,
    typer.Option("-X", "--request", metavar="METHOD", help="GET, HEAD, OPTIONS or POST."),
]
Data = Annotated[
    str | None,
    typer.Option("-d", "--data", metavar="DATA", help="POST this: text, @file or @- for stdin."),
]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "-H", "--header", metavar="'NAME: VALUE'", help="For that origin alone. It is not stored."
    ),
]
NetworkFlag = Annotated[
    str | None, typer.Option("--network", metavar="NAME", help="Expect this network, such as base.")
]
PayTo = Annotated[
    str | None, typer.Option("--pay-to", metavar="ADDRESS", help="Expect this payee.")
]
AllowPrivate = Annotated[
    bool,
    typer.Option("--allow-private", help="Allow http, any port and private addresses."),
]
Timeout = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", help="For a whole probe; 7 if unset."),
]

EXIT_CODES = {
    **dict.fromkeys(("PASS", "pay"), ExitCode.GOOD),
    **dict.fromkeys(("FAIL", "skip"), ExitCode.NO),
    **dict.fromkeys(("INCONCLUSIVE", "recheck"), ExitCode.UNDETERMINED),
}


def probe_arguments(
    allow_private: bool, timeout: float | None, config: Path | None
) -> dict[str, Any]:
    from guard402.entry_points.commands import load_config

    settings = load_config(config)
    return given(
        allow_private=allow_private,
        timeout=timeout,
        assets=settings.policy.assets,
        store=settings.store,
    )


def given(**flags: Any) -> dict[str, Any]:
    """Drops the flags that are not set, so that the library's defaults apply."""
    return {name: value for name, value in flags.items() if value is not None}


def request_arguments(
    method: str | None, data: str | None, header_lines: list[str] | None
) -> dict[str, Any]:
    from guard402.entry_points.commands import text_or_file

    body = None if data is None else text_or_file(data)
    return {"method": method, "body": body, "headers": headers_of(header_lines)}


def headers_of(lines: list[str] | None) -> dict[str, str] | None:
    from guard402.entry_points.commands import header_lines

    return dict(header_lines(lines)) if lines else None


def url_or_file(argument: str) -> str | Path:
    if "://" in argument:
        return argument
    if argument != "-" and not Path(argument).exists():
        shown = argument.partition("?")[0].rpartition("@")[2]  # no query, and no login
        message = f"{shown} is neither a file nor a URL."
        raise InputError("file_error", message, "If you meant a URL, start it with https://.")
    return Path(argument)
