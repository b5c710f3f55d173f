"""What a guard may still spend."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from guard402.facade.guard import Guard
from guard402.model.json_form import JsonForm
from guard402.reports.usage import BudgetUsage


@dataclass(frozen=True, slots=True)
class Headroom(JsonForm):
    """Every limit on the next payment, as `guard402 budget` and the MCP tool show it."""

    budgets: list[BudgetUsage]
    per_payment: Decimal | None
    frozen: bool

    @classmethod
    def of(cls, guard: Guard, run: str | None) -> Self:
        return cls(guard.budgets(run=run), guard.policy.per_payment, guard.frozen)
