"""The gateway's own refusal of a request. A refusal to pay is the guard's, and is a 402."""

import httpx

from guard402.io.destinations import AddressRefused
from guard402.model.errors import GuardError
from guard402.serving.notes import payment_note


class Refusal(GuardError):
    """`status` is the HTTP status that the agent gets."""

    def __init__(self, status: int, code: str, message: str, fix: str = "") -> None:
        super().__init__(code, message, fix)
        self.status = status

    @classmethod
    def of(cls, status: int, error: GuardError) -> "Refusal":
        return cls(status, error.code, error.message, error.fix)


def bad_request(message: str, fix: str = "") -> Refusal:
    return Refusal(400, "bad_request", message, fix)


def unreachable(host: str, error: AddressRefused | httpx.RequestError) -> Refusal:
    """It says what became of any payment, and what a repeat costs."""
    cost = payment_note(error) or ""
    if isinstance(error, AddressRefused):
        message = f"The gateway does not connect to {host}: {error.message}."
        return Refusal(403, error.code, message, f"{error.fix} {cost}".strip())
    message = f"The request to {host} failed: {error}."
    if isinstance(error, httpx.TimeoutException):
        return Refusal(504, "timeout", message, cost)
    return Refusal(502, "unreachable", message, cost)
