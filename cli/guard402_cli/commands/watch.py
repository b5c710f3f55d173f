import json
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from guard402.entry_points.formatting import iso, printable
from guard402_cli import output
from guard402_cli.output import AsJson, ConfigFile, ExitCode
from guard402_cli.probing import flags

if TYPE_CHECKING:
    from guard402.entry_points.commands import WatchResult


def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="URL|FILE...", help="URLs, or a file as scan takes it.")
    ],
    once: Annotated[bool, typer.Option("--once", help="Probe once, for cron and CI.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only news.")] = False,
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
    """Probe endpoints, and alert once for each change of terms or outage.

    It never pays. With --once, exits 0 on first sight or no change, 1 on a change, and 3 if it
    cannot tell. Without, it runs until SIGTERM, and then exits 0.
    """
    with nullcontext() if once else _until_terminated():
        from guard402.entry_points.commands import LiveConfig, Watcher, read_targets, unrepeated

        settings = LiveConfig(config)
        request = flags.request_arguments(method, data, header_lines)
        targets = read_targets(map(flags.url_or_file, sources), **request)
        if baseline and len(targets) > 1:
            raise typer.BadParameter("--baseline goes with one URL.")
        with Watcher(
            baseline=baseline,
            policy=settings.current.policy,
            alerts=settings.current.alerts,
            allow_private=allow_private,
            store=settings.current.store,
            **flags.given(timeout=timeout),
        ) as watcher:
            if once:
                _report(watcher.once(targets), quiet, as_json)

            def reload() -> None:
                settings.refresh(lambda new: watcher.configure(new.policy, new.alerts))

            timing = flags.given(interval=interval)
            results = unrepeated(watcher.forever(targets, before_round=reload, **timing))
            _follow((result for result in results if result.news or not quiet), as_json)


@contextmanager
def _until_terminated() -> Iterator[None]:
    """A service manager's stop unwinds as Ctrl-C does, but is no failure."""

    def stop(*_: object) -> None:
        # Each alert is in the store, so a second signal need not wait for one to be sent.
        signal.signal(signal.SIGTERM, lambda *_: os._exit(ExitCode.GOOD))
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except KeyboardInterrupt:
        if signal.getsignal(signal.SIGTERM) is stop:
            raise


def _report(results: "list[WatchResult]", quiet: bool, as_json: bool) -> NoReturn:
    shown = [result for result in results if result.news or not quiet]
    if as_json and (shown or not quiet):
        output.show_json({"results": [result.to_json() for result in shown]})
    elif shown:
        output.show("\n".join(map(_line, shown)))
    outcomes = {result.outcome for result in results}
    if "changed" in outcomes:
        output.finish(ExitCode.NO)
    output.finish(ExitCode.UNDETERMINED if "unknown" in outcomes else ExitCode.GOOD)


def _follow(results: "Iterable[WatchResult]", as_json: bool) -> None:
    for result in results:
        output.show(json.dumps(result.to_json()) if as_json else _line(result))


def _line(result: "WatchResult") -> str:
    code = f" ({result.alert.code})" if result.alert else ""
    news = f"{result.endpoint}: {result.message}{code}"
    return printable(f"{iso(result.at)}  {result.outcome:<7}  {news}")
