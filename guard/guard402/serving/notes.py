"""Says why content did not come, what became of any payment, and what a repeat costs."""

import httpx

from guard402.clients.http.paid import retry_advice_on
from guard402.dialects.other_protocols import other_demand
from guard402.purchase.payment import Payment

_PREFIX = "guard402: payment "
_GENERAL_ADVICE = (
    "Repeating the request unchanged within retry_window is charged once at most, unless "
    "policy.rebuy pays again. A later or a changed one pays again."
)


def demand_note(response: httpx.Response, body: bytes = b"") -> str | None:
    """A sentence that names what an answer asks for, if that is not an x402 payment."""
    demand = other_demand(response.headers, body) if response.status_code in (401, 402) else None
    return demand and f"{demand[0].upper()}{demand[1:]}."


def job_note(payment: Payment, has_location: bool) -> str:
    """Says how to get the result of a paid 202, without paying for a second job."""
    note = "The seller is still at work."
    if has_location:
        note += " Fetch the location in headers for the result, after any retry-after."
    if payment.delivered:
        return f"{note} Repeating this call would pay again."
    return (
        f"{note} Repeating this call unchanged polls with the same payment, unless it is rejected."
    )


def payment_note(error: BaseException | None) -> str | None:
    """What the guard noted in an error: whether the payment was sent, and then its advice."""
    # An error of ours, or a timeout, is raised while the one that holds the note is handled.
    while error is not None:
        for note in getattr(error, "__notes__", ()):
            if note.startswith(_PREFIX):
                return f"Payment {note.removeprefix(_PREFIX)}"
        error = error.__cause__ or error.__context__
    return None


def advice_after(error: BaseException, response: httpx.Response | None) -> str:
    """`response` is the latest that came, if any did."""
    if note := payment_note(error):
        return note.partition(". ")[2]
    return (response and retry_advice_on(response)) or _GENERAL_ADVICE
