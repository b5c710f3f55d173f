"""What a response remembers of the payment that bought it."""

from typing import Any, cast

from guard402.clients.http.redirects import Notes
from guard402.io.runtime import run_sync
from guard402.purchase.attempt import PAYMENT_OF_ERROR, Attempt
from guard402.purchase.failure import PaymentFailed
from guard402.purchase.payment import Payment

# Keys of a response's notes.
_PAYMENT = "guard402.payment"  # a function that gives its Payment
_ATTEMPT = "guard402.attempt"


def notes_on(response: Any) -> Notes:
    """httpx has a place for them. aiohttp's errors keep a `request_info`, and not the response."""
    if hasattr(response, "extensions"):
        return cast(Notes, response.extensions)
    return cast(Notes, vars(getattr(response, "request_info", response)))


def note_attempt(response: Any, attempt: Attempt) -> None:
    notes_on(response).update({_PAYMENT: lambda: attempt.purchase.to_payment(), _ATTEMPT: attempt})


def note_payment(response: Any, payment: Payment) -> None:
    notes_on(response)[_PAYMENT] = lambda: payment


def payment_of(response: Any) -> Payment | None:
    """Tells what a response cost.

    Args:
        response: A response from a wrapped client, or an error that its call raised.

    Returns:
        The payment that bought it, or that bought a redirect to it. None if it was free.
    """
    if isinstance(error := response, BaseException):
        if isinstance(error, PaymentFailed):
            return error.payment
        if PAYMENT_OF_ERROR in vars(error):
            return cast(Payment, vars(error)[PAYMENT_OF_ERROR])
        if getattr(error, "response", None) is not None:
            response = response.response
    for hop in (response, *reversed(getattr(response, "history", ()))):
        if _PAYMENT in notes_on(hop):
            payment: Payment = notes_on(hop)[_PAYMENT]()
            return payment
    return None


def pass_on_cost(error: BaseException, cause: BaseException | None) -> None:
    """A library has raised `error` in place of `cause`, whose note says what the call cost."""
    if (
        cause is not None
        and PAYMENT_OF_ERROR in vars(cause)
        and PAYMENT_OF_ERROR not in vars(error)
    ):
        vars(error)[PAYMENT_OF_ERROR] = vars(cause)[PAYMENT_OF_ERROR]
        error.add_note(cause.__notes__[-1])


async def undo_delivery(response: Any) -> None:
    """For a caller that had the response and lost it, so that a repeat is the same purchase."""
    if _ATTEMPT in notes_on(response) and response.status_code < 400:
        await notes_on(response)[_ATTEMPT].end("interrupted")


def take_back_delivery(response: Any) -> None:
    """`undo_delivery` for a sync client."""
    run_sync(undo_delivery(response))


def retry_advice_on(response: Any) -> str | None:
    """Says what it costs to repeat a paid request whose content did not come."""
    attempt: Attempt | None = notes_on(response).get(_ATTEMPT)
    return attempt.advice() if attempt else None
