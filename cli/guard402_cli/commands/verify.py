from pathlib import Path
from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, ExitCode, finish, show, show_json


def command(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE|ID", help="A signed report, or a 402xAgent receipt or its id."
        ),
    ] = None,
    keys: Annotated[
        Path | None,
        typer.Option("--keys", metavar="FILE", help="Trust this JWKS, and no other key."),
    ] = None,
    export_keys: Annotated[
        bool, typer.Option("--export-keys", help="Print your public report key as a JWKS.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Check the signature of a report or a receipt.

    Exits 0 if it is valid, and 1 if not.
    """
    from guard402 import report_keys
    from guard402.entry_points.commands import verify_file_or_id

    if export_keys and not (file or keys):
        show_json(report_keys())
        return
    if export_keys or file is None:
        raise typer.BadParameter("give a FILE to verify, or --export-keys alone.")
    verification = verify_file_or_id(file, keys, config)
    if as_json:
        show_json(verification.to_json())
    else:
        show(f"{'VALID' if verification else 'NOT VALID'}. {verification.message}")
    finish(ExitCode.GOOD if verification else ExitCode.NO)
