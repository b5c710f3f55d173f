"""Make the call, pass the body on, and say what it cost."""

import sys
from collections.abc import Iterable
from typing import Any, BinaryIO

import httpx

from guard402 import Alert, Decision, GuardError, Payment, PaymentFailed, PaymentRefused
from guard402.api.keys import at_terminal
from guard402.protocol.errors import InputError
from guard402.protocol.networks import network_name
from guard402.protocol.text import excerpt, printable
from guard402_cli.decisions import describe, dollars
from guard402_cli.output import ExitCode, mute_library_log, show_error, show_json, tell
from guard402_cli.paying import destination
from guard402_cli.paying.call import Call


def fetch(call: Call, output: str | None, as_json: bool) -> ExitCode:
    mute_library_log()
    events = _Events()
    approver = _ask if at_terminal() and sys.stderr.isatty() else None
    try:
        with (
            destination.reserved(output) as file,
            call.payer(
                approver=approver, on_alert=events.alerts.append, on_payment=events.note
            ) as payer,
            call.response(payer) as response,
        ):
            result = _receive(response, file, as_json)
    except BrokenPipeError:
        events.tell_cost()
        raise
    except (GuardError, KeyboardInterrupt, destination.Unsaved) as error:
        if isinstance(error, KeyboardInterrupt) and events.payment is None:
            raise
        return _failed(call, _as_guard_error(error), events, as_json)
    if response.is_error:
        said = f": {excerpt(result['body'], 300)}" if file and result.get("body") else ""
        message = f"{response.url.host} answered {response.status_code}{said}."
        return _failed(call, GuardError("http_error", message), events, as_json, result)
    if as_json:
        saved = output if file and response.is_success else None
        show_json(result | {"output": saved} | events.to_json())
    else:
        _tell_success(response, events)
    return ExitCode.GOOD


class _Events:
    """What the guard reported during the call."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self.payment: Payment | None = None

    def note(self, payment: Payment) -> None:
        if payment.kind == "purchase":
            self.payment = payment

    def tell_alerts(self, but: Iterable[str] = ()) -> None:
        """A hold is told by the prompt or by the refusal."""
        told = set(but)
        for alert in self.alerts:
            if alert.hold_id is None and alert.code not in told:
                tell(printable(f"Note: {alert.message} ({alert.code})."))

    def tell_cost(self) -> None:
        self.tell_alerts()
        if payment := self.payment:
            cost = f"{dollars(payment.usd)} in {payment.symbol} on {network_name(payment.network)}"
            doubt = "" if payment.state == "settled" else " No receipt shows that it settled."
            tell(f"Paid {cost} ({payment.id}).{doubt}")

    def to_json(self) -> dict[str, Any]:
        alerts = [alert.to_json() for alert in self.alerts]
        return {"payment": self.payment and self.payment.to_json(), "alerts": alerts}


def _ask(decision: Decision) -> bool:
    tell(f"Held: {describe(decision)}")
    print("Pay it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _receive(response: httpx.Response, file: BinaryIO | None, as_json: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"status": response.status_code, "headers": dict(response.headers)}
    chunks = response.iter_bytes()
    if file and response.is_success:
        destination.save(chunks, file)
    elif file:  # An error page must not replace the user's file.
        result["body"] = next(response.iter_text(), "")
    elif as_json:
        result |= destination.json_fields(chunks)
    else:
        destination.stream_to_stdout(chunks)
    return result


def _tell_success(response: httpx.Response, events: _Events) -> None:
    events.tell_cost()
    if response.has_redirect_location:
        tell(printable(f"The answer is a redirect to {response.headers['location']}"))
        tell("Fetch that URL: to repeat this pays again." if events.payment else "-L follows it.")


def _as_guard_error(error: BaseException) -> GuardError:
    if isinstance(error, GuardError):
        return error
    if isinstance(error, destination.Unsaved):
        return InputError("file_error", str(error))
    return GuardError("interrupted", "Interrupted.")


def _failed(
    call: Call,
    error: GuardError,
    events: _Events,
    as_json: bool,
    result: dict[str, Any] | None = None,
) -> ExitCode:
    payment, refused = events.payment, isinstance(error, PaymentRefused)
    lines = [str(error), call.cap_hint(error.code)]
    if payment and not isinstance(error, PaymentFailed | PaymentRefused):  # They say it already.
        lines.append(_what_now(payment))
    if not as_json:
        events.tell_alerts(but=(finding.rule for finding in getattr(error, "findings", ())))
    details = (result or {}) | events.to_json() | {"message": "\n".join(filter(None, lines))}
    show_error(error.to_json() | details, as_json)
    if payment:
        return ExitCode.UNDELIVERED
    if refused or result:
        return ExitCode.NO
    return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.UNDETERMINED


def _what_now(payment: Payment) -> str:
    sent = f"Payment {payment.id} of {dollars(payment.usd)} was sent, and the content did not come."
    if payment.delivered:
        return f"{sent}\nThe seller answered the payment itself, so to repeat this pays again."
    return (
        f"{sent}\nRepeat this command soon: inside retry_window it is charged once at most.\n"
        "For the evidence to ask for a refund: guard402 payments --undelivered"
    )
