"""The --remote flag, and a service's answer shown beside ours."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from guard402.entry_points.formatting import excerpt
from guard402_cli.output import ExitCode, finish, show

if TYPE_CHECKING:
    from guard402 import Guard
    from guard402.entry_points.commands import Remote

AskRemote = Annotated[
    bool, typer.Option("--remote", help="Also ask the hosted service. It may charge a fee.")
]
SendQuery = Annotated[
    bool, typer.Option("--send-query", help="With --remote: let the service see the URL's query.")
]


def fee_guard(config: Path | None) -> "Guard":
    """Opens a guard to pay a service's fee. It asks for a passphrase only if a fee is due."""
    from guard402 import Guard
    from guard402.entry_points.commands import locked_signers

    return Guard.from_config(config, signers=locked_signers(config))


def with_remote(document: dict[str, Any], remote: "Remote | None") -> dict[str, Any]:
    return document | {"remote": remote.to_json()} if remote else document


def conclude(ours: ExitCode, remote: "Remote | None", as_json: bool) -> NoReturn:
    """Shows any second opinion, and exits. A service can spoil a success, but never grant one."""
    if remote and not as_json:
        _show_remote(remote)
    if remote is None or remote.agrees or ours != ExitCode.GOOD:
        finish(ours)
    finish(ExitCode.UNDETERMINED if remote.agrees is None else ExitCode.NO)


def _show_remote(remote: "Remote") -> None:
    from guard402_cli.wording import describe_fee

    mark = {True: "agrees", False: "DISAGREES", None: "settles nothing"}[remote.agrees]
    theirs = excerpt(remote.theirs or "no verdict that can be read; --json has its answer", 200)
    if remote.error:
        theirs = f"no answer: {remote.error.problem} ({remote.error.code})"
    elif remote.reason:
        theirs += f" ({excerpt(remote.reason, 200)})"
    show(f"\nSecond opinion: {remote.service} {mark}")
    for name, fact in {
        "ours": remote.ours,
        "theirs": theirs,
        "fee": describe_fee(remote.fee),
    }.items():
        show(f"  {name:8}{fact}")
    if remote.error and remote.error.fix:
        show(remote.error.fix)
