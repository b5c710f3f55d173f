"""402xAgent's answers. Its codes are open sets, so each is kept as it came."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guard402.model.encoding import object_at, text_at
from guard402.opinions.services.answers import ServiceAnswer, parse_time


@dataclass(frozen=True, slots=True)
class AgentCheck(ServiceAnswer):
    @property
    def verdict(self) -> str:
        """pay, skip or recheck. Only pay with a matching `payment_terms_sha256` is a yes."""
        return text_at(self.raw, "verdict")

    @property
    def reason(self) -> str:
        return text_at(self.raw, "reason_code") or text_at(self.raw, "reason")

    @property
    def payment_terms_sha256(self) -> str | None:
        return text_at(self.raw, "payment_terms_sha256").lower() or None

    @property
    def receipt_id(self) -> str | None:
        return text_at(self.raw, "receipt_id") or None

    @property
    def deadline(self) -> datetime | None:
        """Of the payment that it approves. Free answers leave it out."""
        return parse_time(object_at(self.raw, "payment").get("deadline"))


@dataclass(frozen=True, slots=True)
class AgentStatus(ServiceAnswer):
    @property
    def verdict(self) -> str:
        """landed, not_landed, pending, canceled or unknown."""
        return text_at(self.raw, "status")

    @property
    def reason(self) -> str:
        return text_at(self.raw, "reason")

    @property
    def safe_to_resign(self) -> bool:
        dead = self.verdict in ("not_landed", "canceled")
        return dead and self.raw.get("safe_to_resign") is True


@dataclass(frozen=True, slots=True)
class AgentLookup(ServiceAnswer):
    @property
    def results(self) -> list[dict[str, Any]]:
        """Best first, by the service's own paid tests."""
        return _rows(self.raw.get("results"))

    @property
    def facts_only(self) -> list[dict[str, Any]]:
        """Those that it found broken on the seller's side, and does not rank."""
        return _rows(self.raw.get("facts_only"))


def _rows(value: object) -> list[dict[str, Any]]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
