"""The gateway's own refusal of a request. A refusal to pay is the guard's, and is a 402."""

from guard402.model.errors import GuardError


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
