from pathlib import Path
from typing import Annotated

import typer

from guard402_cli.output import (
    AsJson,
    ConfigFile,
    ExitCode,
    finish,
    show_error,
    show_json,
    tell,
    write_file,
)
from guard402_cli.probing import flags


def command(
    url: Annotated[str, typer.Argument(metavar="URL", help="The endpoint.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write it here.")
    ] = None,
    method: flags.Method = None,
    data: flags.Data = None,
    header_lines: flags.Headers = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Save an endpoint's 402 as JSON, without paying.

    It is recorded in the history too. Exits 1 if it has no challenge and 3 if it did not answer.
    FILE is then left as it was.
    """
    import json

    from guard402.entry_points.commands import NothingToCapture, capture

    options = flags.probe_arguments(allow_private, timeout, config)
    try:
        saved = capture(url, **flags.request_arguments(method, data, header_lines), **options)
    except NothingToCapture as error:
        show_error(error.to_json(), as_json)
        finish(ExitCode.NO if error.is_final else ExitCode.UNDETERMINED)
    to_file = output is not None and str(output) != "-"
    if output and to_file:
        write_file(output, json.dumps(saved, indent=2) + "\n")
        tell(f"Saved to {output}.")
    if as_json or not to_file:
        show_json(saved)
