"""A service's answer, and the error for when there is none. An answer is never trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from guard402.model.errors import GuardError
from guard402.model.json_form import as_json
from guard402.model.text import excerpt
from guard402.purchase.payment import Payment, cost_of


@dataclass(frozen=True, slots=True)
class ServiceAnswer:
    """A hosted service's answer.

    Attributes:
        service: The service's name.
        status: The HTTP status.
        raw: The answer's whole JSON, including fields that guard402 does not know.
        content: The body as it came, for checking a signature.
        fee: The payment that was signed for the answer, or None if it was free.
    """

    service: str
    status: int
    raw: dict[str, Any] = field(repr=False)
    content: bytes = field(repr=False)
    fee: Payment | None

    def to_json(self) -> dict[str, Any]:
        """Returns this as a JSON object, with `raw` under `answer` and without `content`."""
        fee = as_json(self.fee)
        return {"service": self.service, "status": self.status, "answer": self.raw, "fee": fee}


class ServiceError(GuardError):
    """A hosted service gave no usable answer. docs/reference/services.md lists the codes.

    Attributes:
        service: The service's name.
        problem: What went wrong, as a clause.
        answer: The unusable answer, if one came.
        fee: The payment that was signed for the call despite the failure, if any.
    """

    def __init__(
        self,
        code: str,
        service: str,
        problem: str,
        fix: str = "",
        *,
        answer: ServiceAnswer | None = None,
        fee: Payment | None = None,
    ) -> None:
        self.service, self.problem, self.answer = service, problem, answer
        self.fee = answer.fee if answer else fee
        sent = f" A fee of {cost_of(self.fee)} was sent ({self.fee.id})." if self.fee else ""
        super().__init__(code, f"No answer from {service}: {problem} ({code}).{sent}", fix)

    def to_json(self) -> dict[str, Any]:
        """Returns the error as a JSON object, with the service's status, answer and fee."""
        return super().to_json() | {
            "service": self.service,
            "status": self.answer.status if self.answer else None,
            "answer": self.answer.raw if self.answer else None,
            "fee": as_json(self.fee),
        }


def passed_over(service: str, why: str, fix: str = "") -> ServiceError:
    """Builds the error for a service that we chose not to ask."""
    return ServiceError("passed_over", service, f"it was not asked, as {why}", fix)


def failure(answer: ServiceAnswer, code: str, problem: str) -> ServiceError:
    """Builds the error for a bad answer, quoting the service's own error code if it gave one."""
    raw = answer.raw
    said = next(filter(None, map(raw.get, ("code", "input_error", "error", "reason"))), None)
    told = f"{problem}, saying {excerpt(said)}" if isinstance(said, str | dict) else problem
    return ServiceError(code, answer.service, told, answer=answer)


def accepted(answer: ServiceAnswer) -> ServiceAnswer:
    """Returns the answer if it is a 200 with a JSON object. Otherwise raises ServiceError."""
    status = answer.status
    if status == 200 and answer.raw:
        return answer
    if status < 400:
        raise failure(answer, "answer_unreadable", f"its HTTP {status} holds no JSON object")
    codes = {402: "out_of_quota", 404: "not_found", 429: "rate_limited"}
    code = codes.get(status, "request_rejected" if status < 500 else "service_down")
    raise failure(answer, code, f"it answered HTTP {status}")


def named_values(document: Any) -> Iterator[tuple[str, Any]]:
    """Yields every member of every object, outermost first, to search an unpublished layout."""
    level = [document]
    while level:
        members = [pair for node in level if isinstance(node, dict) for pair in node.items()]
        yield from members
        items = [item for node in level if isinstance(node, list) for item in node]
        level = [*(value for _, value in members), *items]


def first_named(document: Any, names: tuple[str, ...], kind: type) -> Any:
    found = (v for name, v in named_values(document) if name in names and type(v) is kind)
    return next(found, None)


def parse_time(value: object) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(value) if isinstance(value, str) else None
    except ValueError:
        return None
    return parsed and parsed.replace(tzinfo=parsed.tzinfo or UTC)
