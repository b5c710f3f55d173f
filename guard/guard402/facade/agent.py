"""Whoever spends: one program, or one end user of a backend."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from guard402.clients.binding import Binding
from guard402.clients.wrap import preview, wrap
from guard402.facade.books import Books, no_budgets
from guard402.facade.run import Run
from guard402.model.labels import checked_label
from guard402.model.money import Dollars
from guard402.policy.agents import AgentLimits, StoredAgent
from guard402.policy.budgets import CUMULATIVE_SETTINGS
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Payment
from guard402.store.ledger import SqlLedger

if TYPE_CHECKING:
    from guard402.reports.dates import When
    from guard402.reports.spending import Grouping, Spending
    from guard402.reports.usage import BudgetUsage

C = TypeVar("C")


class Agent:
    """Whoever spends: one program, or one end user of a backend. `Guard.agent` makes one.

    Its purchases, idempotency keys, runs and one-time approvals are its own. Its limits and its
    freeze are kept in the store, so a change reaches every process at its next payment.

    Attributes:
        name: The name that it was given.
    """

    def __init__(self, books: Books, name: str) -> None:
        self._books = books
        self.name = self._own_agent = checked_label("agent's name", name)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    def wrap(self, client: C) -> C:
        """Like `Guard.wrap`, and books all of the client's payments to this agent.

        Raises:
            InputError: The client is of another kind, or is wrapped for another agent. For a
                client that agents share, use `Guard.scope`.
        """
        return wrap(self, client)

    def run(self, run_id: str, budget: Dollars | None = None) -> Run:
        """Like `Guard.run`, for a run of this agent's own. Another's may have the same id."""
        return Run(self._books, self.name, run_id, budget)

    def check(self, response: Any) -> Decision:
        """Like `Guard.check`, and also holds the payment to this agent's limits."""
        return preview(self._binding(), response)

    def payments(
        self,
        *,
        run: str | None = None,
        undelivered: bool = False,
        limit: int | None = None,
        since: "When | None" = None,
        until: "When | None" = None,
        host: str | None = None,
    ) -> list[Payment]:
        """Like `Guard.payments`, for this agent alone."""
        which = self._books.select(since, until, host, self.name, run, undelivered)
        return list(self._books.payments(which, limit))

    def spend(
        self,
        by: "Grouping" = "day",
        *,
        since: "When | None" = None,
        until: "When | None" = None,
        host: str | None = None,
    ) -> "Spending":
        """Like `Guard.spend`, for this agent alone."""
        return self._books.spend(by, self._books.select(since, until, host, self.name))

    def budgets(self, *, run: str | None = None) -> "list[BudgetUsage]":
        """Like `Guard.budgets`, with this agent's own first. `run` is one of its runs."""
        return self._books.budgets(self.name, run)

    @property
    def frozen(self) -> bool:
        """Whether this agent is frozen. `Guard.frozen` tells whether all payments are."""
        return self._stored().frozen

    def freeze(self) -> None:
        """Stops every process that shares the store from paying for this agent, at once."""
        self._change(lambda stored: stored._replace(frozen=True))

    def unfreeze(self) -> None:
        """Lets this agent pay again."""
        self._change(lambda stored: stored._replace(frozen=False))

    def _set_limits(self, limits: Mapping[str, Any]) -> None:
        given = AgentLimits(**limits).model_dump(exclude_unset=True)
        for name in CUMULATIVE_SETTINGS:
            if self._books.ports.check_only and given.get(name) is not None:
                raise no_budgets(f"an agent's {name}")
        self._change(lambda stored: stored._replace(limits=stored.limits.model_copy(update=given)))

    def _stored(self) -> StoredAgent:
        return self._books.store.read(lambda ledger: ledger.agents.get(self.name))

    def _change(self, change: Callable[[StoredAgent], StoredAgent]) -> None:
        def work(ledger: SqlLedger) -> None:
            stored = ledger.agents.get(self.name)
            ledger.agents.change(stored, change(stored))

        self._books.store.write(work)

    def _binding(self) -> Binding:
        return self._books.binding(self.name)
