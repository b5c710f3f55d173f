from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import guard402
from guard402 import InputError
from guard402_cli.output import AsJson, ConfigFile, ExitCode, progress, show_json, tell, write_file
from guard402_cli.remote import AskRemote, conclude, fee_guard, with_remote
from guard402_cli.shared_flags import SIGN_EXCLUDES_REMOTE, Html, Sign

if TYPE_CHECKING:
    from guard402.entry_points.commands import Remote

_EXIT_CODES = {"failed": ExitCode.NO, "undetermined": ExitCode.UNDETERMINED}


def command(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A run record.")] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="A run in the ledger.")
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option("--agent", metavar="NAME", help="With --run: the agent whose own run it is."),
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
    html: Html = None,
    sign: Sign = False,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of a run record.")
    ] = False,
    ask_remote: AskRemote = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a run paid, task by task, checked against the chain.

    Exits 1 if the total does not hold or the chain contradicts a payment, else 3 if something
    could not be checked, else 0.
    """
    from guard402.entry_points.commands import known_agent, record_schema

    sources = [file is not None, run is not None, schema]
    overwrites = file and html and html.exists() and html.samefile(file)
    for mistaken, message in (
        (sources.count(True) != 1, "give one of FILE, --run ID and --schema."),
        (run is None and (totals or export), "--total and --export go with --run."),
        (run is None and agent is not None, "--agent goes with --run."),
        (
            (export or schema) and (precheck or html or sign or ask_remote),
            "--precheck, --html, --sign and --remote go with a report.",
        ),
        (overwrites, "--html would overwrite the record."),
        (sign and ask_remote, SIGN_EXCLUDES_REMOTE),
    ):
        if mistaken:
            raise typer.BadParameter(message)
    if schema:
        show_json(record_schema())
        return
    declared = _declared(totals)
    with guard402.Guard.from_config(config, signers=()) as guard:
        owner = guard if agent is None else known_agent(guard, agent)
        source = file or owner.run(run or "")
        try:
            document = _document(guard, source, declared, export, precheck)
        except InputError as error:
            if not (ask_remote and file and error.code == "bad_record"):
                raise
            _ask_about_foreign(file, error, precheck, config, as_json)
        remote = None
        if ask_remote:
            record = (
                source
                if isinstance(source, Path)
                else source.record(declared_total=declared, check_chain=False)
            )
            ours = "assessable" if precheck else document["factors"]["F6"]["result"]
            remote = _ask(record, ours, precheck, config)
    if export:
        show_json(document)
        return
    _show(with_remote(document, remote), precheck, html, sign, as_json)
    conclude(_EXIT_CODES.get(document.get("outcome", ""), ExitCode.GOOD), remote, as_json)


def _show(
    document: dict[str, Any], precheck: bool, html: Path | None, sign: bool, as_json: bool
) -> None:
    from guard402 import sign_report
    from guard402_cli.reconciliation import layout, sections

    describe = sections.of_precheck if precheck else sections.of_report
    if html:
        write_file(html, layout.as_page(describe(document)))
    if sign or as_json:
        show_json(sign_report(document) if sign else document)
    else:
        layout.show_text(describe(document))


def _ask(record: Path | dict[str, Any], ours: str, precheck: bool, config: Path | None) -> "Remote":
    from guard402.entry_points.commands import beside_reconcile

    with fee_guard(config) as guard:
        return beside_reconcile(guard, record, ours, precheck=precheck)


def _ask_about_foreign(
    file: Path, error: InputError, precheck: bool, config: Path | None, as_json: bool
) -> NoReturn:
    """The service has a record schema of its own, which we may be unable to read."""
    remote = _ask(file, "cannot read the record", precheck, config)
    if as_json:
        show_json(with_remote({"error": error.to_json()}, remote))
    else:
        tell(f"guard402: {error}")
    conclude(ExitCode.UNDETERMINED, remote, as_json)


def _document(
    guard: "guard402.Guard",
    source: "Path | guard402.Run",
    declared: dict[str, str] | None,
    export: bool,
    offline: bool,
) -> dict[str, Any]:
    from guard402 import precheck, reconcile

    if offline and isinstance(source, Path):
        return precheck(source, guard).to_json()
    with progress("Reading the chain") as bar:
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
