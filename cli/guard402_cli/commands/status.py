import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import guard402
from guard402 import InputError
from guard402_cli.output import (
    AsJson,
    ConfigFile,
    ExitCode,
    finish,
    progress,
    show,
    show_json,
    show_table,
)
from guard402_cli.remote import AskRemote, conclude, fee_guard, with_remote

if TYPE_CHECKING:
    from guard402 import PaymentStatus


def command(
    # A list, so that a header pasted with its name is not echoed back as a stray argument.
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PAYMENT",
            help="A payment id, a transaction's hash or signature, a payment header, PAYER NONCE,"
            " or - for stdin.",
        ),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Read PAYMENT from a file, to keep a header out of history."
        ),
    ] = None,
    payer: Annotated[
        str | None, typer.Option("--payer", "--from", metavar="ADDRESS", help="With --nonce.")
    ] = None,
    nonce: Annotated[str | None, typer.Option(metavar="HEX", help="The EIP-3009 nonce.")] = None,
    valid_before: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="When the nonce's last signature expires, in Unix seconds."
        ),
    ] = None,
    network: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a payment not in the ledger.")
    ] = None,
    asset: Annotated[
        str | None, typer.Option(metavar="TOKEN", help="The token's symbol or address.")
    ] = None,
    ask_remote: AskRemote = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Ask the chain whether a payment landed.

    With no argument, it resolves all that are in doubt. Exit codes: 0 landed, 1 never will or on
    other terms, 3 not known yet, 4 landed and no content came.
    """
    reference = _reference(words or [], file)
    with guard402.Guard.from_config(config, signers=()) as guard:
        if {reference, payer, nonce, valid_before, network, asset} == {None}:
            if ask_remote:
                raise typer.BadParameter(
                    "--remote goes with one PAYMENT, since each may cost a fee."
                )
            with progress("Asking the chain") as report:
                statuses = guard.resolve(report)
            _show_all(statuses, as_json)
            # A payment that lapsed is resolved, which is what was asked for.
            codes = [_exit_code(status) for status in statuses if not status.safe_to_resign]
            finish(max(codes, default=ExitCode.GOOD))
        status = guard.status(
            reference,
            payer=payer,
            nonce=nonce,
            valid_before=valid_before,
            network=network,
            asset=asset,
        )
    remote = None
    if ask_remote:
        from guard402.entry_points.commands import beside_status

        with fee_guard(config) as payer_of_fees:
            remote = beside_status(payer_of_fees, status)
    if as_json:
        show_json(with_remote(status.to_json(), remote))
    else:
        _show_one(status)
    conclude(_exit_code(status), remote, as_json)


def _reference(words: list[str], file: Path | None) -> str | None:
    from guard402.entry_points.commands import REFERENCE_CHARACTERS

    if file is None and words != ["-"]:
        return " ".join(words) if words else None
    if file and words:
        raise InputError("usage", "Give the payment as an argument or with --file, not both.")
    try:
        with file.open("rb") if file else nullcontext(sys.stdin.buffer) as source:
            return source.read(4 * REFERENCE_CHARACTERS).decode("utf-8-sig")
    except UnicodeError:
        raise InputError("bad_payload", "The payment must be saved as UTF-8 text.") from None
    except OSError as error:  # Without the path, which may be a header in the wrong place.
        raise InputError("file_error", f"The file cannot be read: {error.strerror}.") from None


def _exit_code(status: "PaymentStatus") -> ExitCode:
    if status.status != "landed":
        final = status.safe_to_resign or status.status == "not_landed"
        return ExitCode.NO if final else ExitCode.UNDETERMINED
    if status.payment and not status.payment.delivered:
        return ExitCode.UNDELIVERED
    return ExitCode.NO if status.terms_match == "mismatch" else ExitCode.GOOD


def _show_one(status: "PaymentStatus") -> None:
    from guard402.entry_points.formatting import cost_of, network_name
    from guard402_cli.wording import standing

    document, payment = status.to_json(), status.payment
    facts = {
        "status": status.status,
        "reason": status.reason,
        "confirmations": status.confirmations,
        "wait until": document["wait_until"],
        "safe to re-sign": _yes_or_no(status.safe_to_resign),
        "terms": status.terms_match,
        "network": status.network and network_name(status.network),
        "transaction": status.transaction,
    }
    if status.amount is not None:
        facts["moved"] = f"{status.amount} atomic units to {status.pay_to}"
    if payment:
        delivered = "delivered" if payment.delivered else "not delivered"
        facts["payment"] = f"{payment.id}: {cost_of(payment)}, {standing(payment)}, {delivered}"
    for name, value in facts.items():
        show(f"{name:<17}{'-' if value is None else value}")
    show(f"\n{status.why}")
    _show_next_steps([status])


def _show_all(statuses: list["PaymentStatus"], as_json: bool) -> None:
    if as_json:
        show_json({"payments": [status.to_json() for status in statuses]})
        return
    if not statuses:
        show("No payment is in doubt.")
        return
    headings = ("payment", "usd", "state", "status", "reason", "wait until", "safe to re-sign")
    show_table(headings, map(_row, statuses))
    show()
    for reason, why in dict.fromkeys((status.reason, status.why) for status in statuses):
        show(f"{reason}: {why}")
    _show_next_steps(statuses)


def _row(status: "PaymentStatus") -> tuple[object, ...]:
    from guard402.entry_points.formatting import cost_of
    from guard402_cli.wording import standing

    payment = status.payment
    assert payment
    verdict = (status.status, status.reason, status.to_json()["wait_until"])
    return (
        payment.id,
        cost_of(payment),
        standing(payment),
        *verdict,
        _yes_or_no(status.safe_to_resign),
    )


def _show_next_steps(statuses: list["PaymentStatus"]) -> None:
    from guard402.entry_points.formatting import is_open_ceiling
    from guard402_cli.wording import CEILING_NOTE

    sources = [source for status in statuses for source in status.to_json()["rpc"]["sources"]]
    for problem in dict.fromkeys(f"{s['name']}: {s['error']}" for s in sources if s["error"]):
        show(problem)
    ceilings = [status for status in statuses if status.payment and is_open_ceiling(status.payment)]
    if ceilings:
        lacks_rpcs = any(len(status.to_json()["rpc"]["sources"]) < 2 for status in ceilings)
        show(f"{CEILING_NOTE}.{' Name two in the `rpc` setting.' if lacks_rpcs else ''}")
    if ExitCode.UNDELIVERED in map(_exit_code, statuses):
        show("Paid, and no content came. For a refund's evidence: guard402 payments --undelivered")


def _yes_or_no(answer: bool) -> str:
    return "yes" if answer else "no"
