"""A job whose payments count together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

from guard402.clients.binding import Binding
from guard402.clients.wrap import preview, wrap
from guard402.facade.books import Books, no_budgets
from guard402.facade.scopes import task_of_run
from guard402.model.labels import checked_label, run_key
from guard402.model.money import Dollars, parse_dollars, to_decimal
from guard402.model.progress import Progress
from guard402.policy import budgets
from guard402.policy.budgets import FOR_GOOD, Scope
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Payment
from guard402.store.selection import Selection

if TYPE_CHECKING:
    from guard402.reports.reconcile.report import Reconciliation

C = TypeVar("C")


class Run:
    """A job whose payments count together. `Guard.run` and `Agent.run` make one.

    Its budget is kept in the store, so it holds in every thread and process.

    Attributes:
        id: The name that it was given.
    """

    def __init__(
        self, books: Books, agent: str | None, run_id: str, budget: Dollars | None
    ) -> None:
        self.id = checked_label("run id", run_id)
        self._books, self._own_agent, self._key = books, agent, run_key(agent, run_id)
        if budget is not None:
            if books.ports.check_only:
                raise no_budgets("a run's budget")
            micros = parse_dollars(budget)
            books.store.write(lambda ledger: ledger.controls.set_run_budget(self._key, micros))

    def __repr__(self) -> str:
        return f"Run({self.id!r})"

    def wrap(self, client: C) -> C:
        """Like `Guard.wrap`, and books all of the client's payments to this run."""
        return wrap(self, client)

    def check(self, response: Any) -> Decision:
        """Like `Guard.check`, and also holds the payment to this run's budget."""
        return preview(self._binding(), response)

    @contextmanager
    def task(self, label: str) -> Iterator[None]:
        """Labels this run's payments inside a `with` block, in the current thread or async task.

        Args:
            label: 1 to 200 printable characters.

        Raises:
            InputError: The label is not of that form.
        """
        with task_of_run(self._key, label):
            yield

    @property
    def spent(self) -> Decimal:
        """The real dollars that are settled or at risk. `Guard.budgets` shows testnets too."""
        scope = Scope("run", self._key, FOR_GOOD, testnet=False)
        return to_decimal(self._books.store.read(lambda ledger: ledger.tallies.spent(scope)))

    @property
    def remaining(self) -> Decimal | None:
        """The dollars left of its budget, or None if it has no budget."""
        own = self._books.store.read(lambda ledger: ledger.controls.run_budget(self._key))
        for budget in budgets.run_budget(self._books.ports.policy, own, self._key, testnet=False):
            return max(to_decimal(budget.micros) - self.spent, to_decimal(0))
        return None

    def payments(self) -> list[Payment]:
        """Returns this run's payments, oldest first."""
        return list(self._books.payments(Selection(run_key=self._key)))

    def add_step(self, **fields: Any) -> str:
        """Records a cost that was not an x402 payment, for the report. No budget counts it.

        Args:
            **fields: The fields of a step in a run record. The step joins the current task, unless
                it has a `task_key` or an `allocation`.

        Returns:
            The step's id.

        Raises:
            InputError: A field is wrong, or the run has a step with that id.
        """
        from guard402.reports.run_records import add_step

        task = None if fields.get("allocation") else self._binding().attribution.task
        return add_step(self._books.store, self._key, {"task_key": task} | fields)

    def record(
        self,
        *,
        declared_total: Mapping[str, Dollars] | None = None,
        check_chain: bool = True,
        on_progress: Progress = None,
    ) -> dict[str, Any]:
        """Exports the run. Blocks while it asks the chain about unconfirmed payments.

        Args:
            declared_total: What you say that the run cost, by currency. Else the ledger's sum.
            check_chain: False exports the ledger as it is.
            on_progress: Called with `done` and `total` as the chain is read.

        Returns:
            A `guard402-run-record/1` document.

        Raises:
            InputError: The run has no payment and no step.
        """
        audit = self._books.audit(on_progress)
        return audit.export(self._key, declared_total, check_chain=check_chain).to_json()

    def reconcile(
        self,
        *,
        declared_total: Mapping[str, Dollars] | None = None,
        on_progress: Progress = None,
    ) -> "Reconciliation":
        """Checks `record()` against the chain, and takes the same arguments. Blocks.

        Returns:
            The report.

        Raises:
            InputError: The run has no payment and no step.
        """
        audit = self._books.audit(on_progress)
        return audit.report(audit.export(self._key, declared_total))

    def _binding(self) -> Binding:
        return self._books.binding(self._own_agent, self._key)
