"""Sends the request of `pay`, passes the body on, and says what it cost."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import httpx

from guard402 import (
    Alert,
    Decision,
    GuardError,
    InputError,
    Payment,
    PaymentFailed,
    PaymentRefused,
    payment_of,
)
from guard402.entry_points.commands import (
    PayRequest,
    SentPayments,
    advice_after,
    demand_note,
    load_config,
    take_back_delivery,
)
from guard402.entry_points.formatting import (
    cost_of,
    excerpt,
    is_open_ceiling,
    network_name,
    printable,
)
from guard402_cli.output import (
    ExitCode,
    ask,
    can_ask,
    mute_library_log,
    show_error,
    show_json,
    tell,
)
from guard402_cli.paying import destination
from guard402_cli.paying.time_limit import TimeUp, time_limit
from guard402_cli.wording import CEILING_NOTE, describe, describe_fee


class Output(NamedTuple):
    """Where the answer goes, and how much of it."""

    file_name: str | None
    as_json: bool
    with_head: bool
    without_error_page: bool
    without_cost: bool


def fetch(request: PayRequest, output: Output) -> ExitCode:
    mute_library_log()
    as_json = output.as_json
    events = _Events()
    # A person at the terminal answers at once, so there is nobody else to wait for.
    is_asked = can_ask()
    asking = {"approver": _ask, "approval_wait": 0} if is_asked else {}

    def on_alert(alert: Alert) -> None:
        events.alerts.append(alert)
        # Otherwise the command would wait in silence, for an answer to an id that nobody has seen.
        if alert.hold_id and not is_asked and load_config(request.config).approval_wait:
            tell(printable(f"Held: {alert.message}. To go on: guard402 approve {alert.hold_id}"))

    result = None
    try:
        with (
            destination.reserved(output.file_name) as file,
            request.payer(on_alert=on_alert, on_payment=events.note, **asking) as payer,
            time_limit(request.max_time),
            request.response(payer, trace=events.headers.trace) as response,
        ):
            events.response = response
            result = _deliver(response, file, output, events)
    except OSError:
        events.tell_cost()
        raise
    except (GuardError, KeyboardInterrupt, destination.Unsaved) as error:
        is_ctrl_c = type(error) is KeyboardInterrupt
        if is_ctrl_c and result is not None:
            events.tell_cost()  # Only the tidying up was cut short.
        if is_ctrl_c and (result is not None or not events.sent):
            raise
        if result is None or not isinstance(error, TimeUp):
            # An error in JSON would go the way of the content that could not be printed.
            in_json = as_json and not isinstance(error, destination.Unprinted)
            return _failed(request, _as_guard_error(error), events, in_json)
    return _conclude(request, response, result, output, events)


def _conclude(
    request: PayRequest,
    response: httpx.Response,
    result: dict[str, Any],
    output: Output,
    events: "_Events",
) -> ExitCode:
    if response.is_error:
        unsaved_page = result["body"] if output.file_name not in (None, "-") else ""
        failure = _http_error(request, response, unsaved_page, events)
        return _failed(request, failure, events, output.as_json, result)
    if output.without_cost and not output.as_json:
        events.tell_alerts()
    elif not output.as_json:
        _tell_success(response, events)
    return ExitCode.GOOD


class _Events:
    """What the guard reported during the request."""

    def __init__(self) -> None:
        self.alerts: list[Alert] = []
        self.payment: Payment | None = None
        self._fees: dict[str, Payment] = {}  # by id, since a resent fee is reported again
        self.headers = SentPayments()
        self.response: httpx.Response | None = None

    @property
    def sent(self) -> bool:
        """Whether a payment went out. Ctrl-C can stop the guard before it reports one."""
        # One that never left has lapsed by now, and cost nothing.
        return bool(self.headers or (self.payment and self.payment.state != "lapsed"))

    def note(self, payment: Payment) -> None:
        if payment.kind == "purchase":
            self.payment = payment
        else:
            self._fees[payment.id] = payment

    def tell_alerts(self, but: Iterable[str] = ()) -> None:
        """Prints the alerts, except holds, which the prompt or the refusal already shows."""
        told = set(but)
        for alert in self.alerts:
            if alert.hold_id is None and alert.code not in told:
                tell(printable(f"Note: {alert.message} ({alert.code})."))

    def tell_fees(self) -> None:
        for fee in self._fees.values():
            tell(f"Fee for a second opinion from {httpx.URL(fee.url).host}: {describe_fee(fee)}.")

    def tell_cost(self) -> None:
        self.tell_alerts()
        self.tell_fees()
        if payment := self.payment:
            cost = f"{cost_of(payment)} in {payment.symbol} on {network_name(payment.network)}"
            doubt = "" if payment.state == "settled" else " No receipt shows that it settled."
            tell(f"Paid {cost} ({payment.id}).{doubt}")
            if is_open_ceiling(payment):
                tell(f"{CEILING_NOTE}: guard402 status {payment.id}")

    def to_json(self) -> dict[str, Any]:
        return {
            "payment": self.payment and self.payment.to_json(),
            "fees": [fee.to_json() for fee in self._fees.values()],
            "alerts": [alert.to_json() for alert in self.alerts],
        }


def _ask(decision: Decision) -> bool:
    tell(f"Held: {describe(decision)}")
    return ask("Pay it?")


def _deliver(
    response: httpx.Response,
    file: BinaryIO | None,
    output: Output,
    events: _Events,
) -> dict[str, Any]:
    """Writes the body out. If that fails, it undoes the delivery that the guard has recorded."""
    try:
        result = _receive(response, file, output)
        if output.as_json and not response.is_error:
            response.close()
            saved = output.file_name if file and response.is_success else None
            show = show_json if saved else destination.print_json  # A saved file is not lost.
            show(result | {"output": saved} | events.to_json())
    except (KeyboardInterrupt, destination.Unsaved):
        take_back_delivery(response)
        events.payment = payment_of(response) or events.payment
        raise
    return result


def _receive(response: httpx.Response, file: BinaryIO | None, output: Output) -> dict[str, Any]:
    result: dict[str, Any] = {"status": response.status_code, "headers": dict(response.headers)}
    chunks = response.iter_bytes()
    if output.with_head and (response.is_success if file else not output.as_json):
        chunks = chain([_head(response) + next(chunks, b"")], chunks)
    if file and response.is_success:
        destination.save(chunks, file)
    elif file:  # An error page must not replace the user's file.
        result["body"] = next(response.iter_text(), "")
    elif output.as_json:
        result |= destination.json_fields(chunks)
    elif not (response.is_error and output.without_error_page):
        destination.stream_to_stdout(chunks)
    return result


def _head(response: httpx.Response) -> bytes:
    status = f"{response.http_version} {response.status_code} {response.reason_phrase}".encode()
    return b"\r\n".join([status, *map(b": ".join, response.headers.raw), b"", b""])


def _tell_success(response: httpx.Response, events: _Events) -> None:
    events.tell_cost()
    if response.has_redirect_location:
        tell(printable(f"The answer is a redirect to {response.headers['location']}"))
        tell(_after_redirect(events.payment))


def _after_redirect(payment: Payment | None) -> str:
    if payment is None:
        return "-L follows it."
    if payment.delivered:
        return "Fetch that URL: to repeat this pays again."
    return "The payment bought no content. Ask for that URL instead, which may pay again."


def _http_error(
    request: PayRequest, response: httpx.Response, unsaved_page: str, events: _Events
) -> GuardError:
    page = excerpt(events.headers.redacted(request, unsaved_page), 300)
    reason = (events.payment and events.payment.seller_reason) or page
    said = f": {reason.rstrip('.')}" if reason else ""
    message = f"{response.url.host} answered {response.status_code}{said}."
    return GuardError("http_error", message, demand_note(response) or "")


def _as_guard_error(error: BaseException) -> GuardError:
    if isinstance(error, GuardError):
        return error
    if isinstance(error, destination.Unsaved):
        return InputError("file_error", str(error))
    interrupted = GuardError("interrupted", error.args[0] if error.args else "Interrupted.")
    interrupted.__cause__ = error
    return interrupted


def _failed(
    request: PayRequest,
    error: GuardError,
    events: _Events,
    as_json: bool,
    result: dict[str, Any] | None = None,
) -> ExitCode:
    payment, refused = events.payment, isinstance(error, PaymentRefused)
    said = str(error)
    if error.code == "request_failed":
        said = events.headers.redacted(request, said)
    lines = [said]
    sent = events.sent and (payment is not None or error.code == "interrupted")
    if sent and not isinstance(error, PaymentFailed | PaymentRefused):  # They say it already.
        lines.append(_what_now(error, events))
    elif payment and not sent and not refused:
        lines.append(f"Payment {payment.id} was never sent, and costs nothing.")
    if not as_json:
        events.tell_alerts(but=(finding.rule for finding in getattr(error, "findings", ())))
        if not refused:  # A refusal names them.
            events.tell_fees()
    details = (result or {}) | events.to_json() | {"message": "\n".join(filter(None, lines))}
    show_error(error.to_json() | details, as_json)
    if sent:
        return ExitCode.UNDELIVERED
    if refused or result:
        return ExitCode.NO
    return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.UNDETERMINED


def _what_now(error: GuardError, events: _Events) -> str:
    payment = events.payment
    which = f"Payment {payment.id} of {cost_of(payment)}" if payment else "A payment"
    sent = f"{which} was sent, and the content did not come."
    if payment and payment.delivered:
        return f"{sent}\nThe seller answered the payment itself, so to repeat this pays again."
    refund = "For the evidence to ask for a refund: guard402 payments --undelivered"
    return f"{sent}\n{advice_after(error, events.response)}\n{refund}"
