from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from guard402_cli import output
from guard402_cli.output import AsJson, ConfigFile, ExitCode
from guard402_cli.probing import flags

if TYPE_CHECKING:
    from collections.abc import Iterable

    from guard402 import AlertSinks
    from guard402.entry_points.commands import WatchResult


def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="URL|FILE...", help="URLs, or a file as scan takes it.")
    ],
    once: Annotated[bool, typer.Option("--once", help="Probe once, for cron and CI.")] = False,
    interval: Annotated[
        float | None,
        typer.Option("--interval", metavar="SECONDS", help="Between probes; 300 if unset."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option("--baseline", metavar="FILE", help="Compare one URL with this capture."),
    ] = None,
    method: flags.Method = None,
    data: flags.Data = None,
    header_lines: flags.Headers = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Probe endpoints, and alert once for each change of terms.

    It never pays. With --once, exits 0 on first sight or no change, 1 on a change, and 3 if it
    cannot tell.
    """
    from guard402.entry_points.commands import LiveConfig, Watcher, only_news, read_targets

    settings = LiveConfig(config)
    request = flags.request_arguments(method, data, header_lines)
    targets = read_targets(map(flags.url_or_file, sources), **request)
    if baseline and len(targets) > 1:
        raise typer.BadParameter("--baseline goes with one URL.")
    with Watcher(
        baseline=baseline,
        policy=settings.current.policy,
        alerts=_unlogged(settings.current.alerts),
        allow_private=allow_private,
        store=settings.current.store,
        **flags.given(timeout=timeout),
    ) as watcher:
        if once:
            _report(watcher.once(targets), as_json)

        def reload() -> None:
            settings.refresh(lambda new: watcher.configure(new.policy, _unlogged(new.alerts)))

        results = watcher.forever(targets, before_round=reload, **flags.given(interval=interval))
        _follow(only_news(results), as_json)


def _unlogged(sinks: "AlertSinks") -> "AlertSinks":
    """Each alert is printed with its result, so the log would repeat it."""
    return sinks.model_copy(update={"log": False})


def _report(results: "list[WatchResult]", as_json: bool) -> None:
    if as_json:
        output.show_json({"results": [result.to_json() for result in results]})
    else:
        output.show("\n".join(map(_line, results)))
    outcomes = {result.outcome for result in results}
    if "changed" in outcomes:
        output.finish(ExitCode.NO)
    output.finish(ExitCode.UNDETERMINED if "unknown" in outcomes else ExitCode.GOOD)


def _follow(results: "Iterable[WatchResult]", as_json: bool) -> None:
    import json
    import signal

    # A service manager's stop must leave time for the last alerts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for result in results:
        output.show(json.dumps(result.to_json()) if as_json else _line(result))


def _line(result: "WatchResult") -> str:
    from guard402.entry_points.formatting import iso, printable

    code = f" ({result.alert.code})" if result.alert else ""
    news = f"{result.endpoint}: {result.message}{code}"
    return printable(f"{iso(result.at)}  {result.outcome:<7}  {news}")
