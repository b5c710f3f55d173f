"""What a guard may still spend."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from guard402.facade.agent import Agent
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
    def of(cls, guard: Guard, agent: Agent | None, run: str | None) -> Self:
        if agent is None:
            return cls(guard.budgets(run=run), guard.policy.per_payment, guard.frozen)
        own, run = agent._stored(), guard._books.scopes.own_run(run)
        caps = [
            cap for cap in (guard.policy.per_payment, own.limits.per_payment) if cap is not None
        ]
        return cls(agent.budgets(run=run), min(caps, default=None), guard.frozen or own.frozen)
