"""402xAgent's answers. The service may add codes, so unknown ones are kept as they came."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guard402.model.encoding import object_at, text_at
from guard402.opinions.services.answers import ServiceAnswer, parse_time


@dataclass(frozen=True, slots=True)
class AgentCheck(ServiceAnswer):
    """402xAgent's verdict on whether to pay an endpoint."""

    @property
    def verdict(self) -> str:
        """The verdict: pay, skip or recheck. A pay holds only for `payment_terms_sha256`."""
        return text_at(self.raw, "verdict")

    @property
    def reason(self) -> str:
        """The service's code for its verdict, or "" if it gave none."""
        return text_at(self.raw, "reason_code") or text_at(self.raw, "reason")

    @property
    def payment_terms_sha256(self) -> str | None:
        """The hash of the terms that the service approved, if it gave one."""
        return text_at(self.raw, "payment_terms_sha256").lower() or None

    @property
    def receipt_id(self) -> str | None:
        """The id of the service's signed receipt for this check, if it gave one."""
        return text_at(self.raw, "receipt_id") or None

    @property
    def deadline(self) -> datetime | None:
        """The deadline of the approved payment. It is None in a free answer."""
        return parse_time(object_at(self.raw, "payment").get("deadline"))


@dataclass(frozen=True, slots=True)
class AgentStatus(ServiceAnswer):
    """402xAgent's finding on what became of a payment."""

    @property
    def verdict(self) -> str:
        """The status: landed, not_landed, pending, canceled or unknown."""
        return text_at(self.raw, "status")

    @property
    def reason(self) -> str:
        """The service's reason for its verdict, or "" if it gave none."""
        return text_at(self.raw, "reason")

    @property
    def safe_to_resign(self) -> bool:
        """Whether the service says that the payment can never settle, so a new one is safe."""
        dead = self.verdict in ("not_landed", "canceled")
        return dead and self.raw.get("safe_to_resign") is True


@dataclass(frozen=True, slots=True)
class AgentLookup(ServiceAnswer):
    """The sellers that 402xAgent lists for a task."""

    @property
    def results(self) -> list[dict[str, Any]]:
        """The sellers, best first, as ranked by the service's own paid tests."""
        return _rows(self.raw.get("results"))

    @property
    def facts_only(self) -> list[dict[str, Any]]:
        """The sellers that the service found broken, and does not rank."""
        return _rows(self.raw.get("facts_only"))


def _rows(value: object) -> list[dict[str, Any]]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
