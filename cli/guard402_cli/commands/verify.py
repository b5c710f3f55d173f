from pathlib import Path
from typing import Annotated

import typer

from guard402_cli.output import AsJson, ExitCode, finish, show, show_json


def command(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A signed JSON report.")
    ] = None,
    keys: Annotated[
        Path | None,
        typer.Option("--keys", metavar="FILE", help="Trust this JWKS, and not your own key."),
    ] = None,
    export_keys: Annotated[
        bool, typer.Option("--export-keys", help="Print your public report key as a JWKS.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the signature of a report. Exits 0 if it is valid, and 1 if not."""
    from guard402.api.report_keys import report_keys, verify_report

    if export_keys and not (file or keys):
        show_json(report_keys())
        return
    if export_keys or file is None:
        raise typer.BadParameter("give a FILE to verify, or --export-keys alone.")
    verification = verify_report(file, keys)
    if as_json:
        show_json(verification.to_json())
    else:
        show(f"{'VALID' if verification else 'NOT VALID'}. {verification.message}")
    finish(ExitCode.GOOD if verification else ExitCode.NO)
