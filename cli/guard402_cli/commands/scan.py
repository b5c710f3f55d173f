from pathlib import Path
from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, finish, progress, show_json, write_file
from guard402_cli.probing import flags


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE|URL",
            help="URLs, CSV, JSON, TOML, or a discovery page or its URL; - is stdin.",
        ),
    ],
    junit: Annotated[
        Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML here.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option("--concurrency", metavar="N", help="Probes at once; 32 if unset.")
    ] = None,
    per_origin: Annotated[
        int | None, typer.Option("--per-origin", metavar="N", help="For one seller; 4 if unset.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", metavar="N", help="Only the first N endpoints.")
    ] = None,
    allow_post: Annotated[
        bool, typer.Option("--allow-post", help="POST {} where a listing declares POST.")
    ] = False,
    header_lines: flags.Headers = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Preflight many endpoints, and compare each with its listing.

    Exits 0 if all pass, 1 if any fails, and otherwise 3. Ctrl-C prints the results so far.
    """
    from guard402 import ScanInterrupted, scan
    from guard402_cli.probing import scans

    options = flags.probe_arguments(allow_private, timeout, config)
    options |= flags.given(concurrency=concurrency, per_origin=per_origin, limit=limit)
    options["headers"] = flags.headers_of(header_lines)
    if junit:
        junit.open("ab").close()  # A bad path must show before the scan, not after it.
    try:
        with progress("Scanning") as advance:
            endpoints = flags.url_or_file(source)
            report = scan(endpoints, allow_post=allow_post, on_progress=advance, **options)
    except ScanInterrupted as stop:
        report = stop.report
    if junit:
        write_file(junit, scans.junit(report))
    if as_json:
        show_json(report.to_json())
    else:
        scans.show_scan(report)
    if report.interrupted:
        raise KeyboardInterrupt
    finish(flags.EXIT_CODES[report.verdict])
