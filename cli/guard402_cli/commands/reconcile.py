from pathlib import Path
from typing import Annotated, Any

import typer

import guard402
from guard402_cli.output import AsJson, ConfigFile, ExitCode, finish, progress, show_json

_EXIT_CODES = {"failed": ExitCode.NO, "undetermined": ExitCode.UNDETERMINED}
_READING = "Reading the chain"


def command(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A run record.")] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="A run in the ledger.")
    ] = None,
    totals: Annotated[
        list[str] | None,
        typer.Option(
            "--total", metavar="USDC=1.25", help="With --run: your own total, once a currency."
        ),
    ] = None,
    export: Annotated[
        bool, typer.Option("--export", help="With --run: print the run record, not a report.")
    ] = False,
    precheck: Annotated[
        bool, typer.Option("--precheck", help="Check the record's shape, and ask no RPC.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a web page.")
    ] = None,
    sign: Annotated[bool, typer.Option("--sign", help="Print signed JSON.")] = False,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of a run record.")
    ] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run paid, task by task, checked against the chain.

    Exits 1 on DOES NOT HOLD, ANCHOR-FAILED or DOUBLE-CLAIM, else 3 if something could not be
    checked, else 0.
    """
    from guard402.api.report_keys import sign_report
    from guard402.audit.reconcile.record import record_schema
    from guard402_cli.reconciliation import layout, sections

    if [file is not None, run is not None, schema].count(True) != 1:
        raise typer.BadParameter("give one of FILE, --run ID and --schema.")
    if run is None and (totals or export):
        raise typer.BadParameter("--total and --export go with --run.")
    if (export or schema) and (precheck or html or sign):
        raise typer.BadParameter("--precheck, --html and --sign go with a report.")
    if file and html and html.exists() and html.samefile(file):
        raise typer.BadParameter("--html would overwrite the record.")
    if schema:
        show_json(record_schema())
        return
    with guard402.Guard.from_config(config, signers=()) as guard:
        source = file or guard.run(run or "")
        document = _document(guard, source, _declared(totals), export, precheck)
    if export:
        show_json(document)
        return
    describe = sections.of_precheck if precheck else sections.of_report
    if html:
        html.write_text(layout.as_page(describe(document)), encoding="utf-8")
    if sign or as_json:
        show_json(sign_report(document) if sign else document)
    else:
        layout.show_text(describe(document))
    finish(_EXIT_CODES.get(document.get("outcome", ""), ExitCode.GOOD))


def _document(
    guard: "guard402.Guard",
    source: "Path | guard402.Run",
    declared: dict[str, str] | None,
    export: bool,
    offline: bool,
) -> dict[str, Any]:
    from guard402.api.reconcile import precheck, reconcile

    if offline and isinstance(source, Path):
        return precheck(source, guard).to_json()
    with progress(_READING) as bar:
        if isinstance(source, Path):
            return reconcile(source, guard, on_progress=bar).to_json()
        if not (export or offline):
            return source.reconcile(declared_total=declared, on_progress=bar).to_json()
        record = source.record(declared_total=declared, check_chain=export, on_progress=bar)
        return record if export else precheck(record, guard).to_json()


def _declared(totals: list[str] | None) -> dict[str, str] | None:
    if not totals:
        return None
    declared = dict(total.split("=", 1) for total in totals if "=" in total)
    if len(declared) < len(totals):
        raise typer.BadParameter("--total is CURRENCY=AMOUNT, once for each currency.")
    return declared
