"""The --remote flag, and a service's answer shown beside ours."""

from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from guard402.protocol.text import excerpt
from guard402_cli.output import ExitCode, finish, show

if TYPE_CHECKING:
    from guard402.api.remote import Remote
    from guard402.purchase.payment import Payment

AskRemote = Annotated[
    bool, typer.Option("--remote", help="Also ask the hosted service. It may charge a fee.")
]
SendQuery = Annotated[
    bool, typer.Option("--send-query", help="With --remote: let the service see the URL's query.")
]


def with_remote(document: dict[str, Any], remote: "Remote | None") -> dict[str, Any]:
    return document | {"remote": remote.to_json()} if remote else document


def conclude(ours: ExitCode, remote: "Remote | None", as_json: bool) -> NoReturn:
    """A service can only turn a yes into something less."""
    if remote and not as_json:
        _show_remote(remote)
    if remote is None or remote.agrees or ours != ExitCode.GOOD:
        finish(ours)
    finish(ExitCode.UNDETERMINED if remote.agrees is None else ExitCode.NO)


def describe_fee(fee: "Payment | None") -> str:
    if fee is None:
        return "none"
    doubt = "" if fee.state == "settled" else ", with no receipt to show that it was charged"
    return f"${fee.usd:f}{' on a testnet' if fee.testnet else ''} ({fee.id}){doubt}"


def _show_remote(remote: "Remote") -> None:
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
