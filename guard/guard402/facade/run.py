"""A job whose payments count together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from guard402.chain.rpcs import Rpcs
from guard402.clients.binding import Binding, HasBinding
from guard402.clients.httpx.preview import preview
from guard402.clients.httpx.wrap import wrap
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.money import Dollars, to_decimal
from guard402.model.progress import Progress
from guard402.model.text import quoted
from guard402.policy import budgets
from guard402.policy.budgets import FOR_GOOD, Scope
from guard402.policy.settings import Policy
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Attribution
from guard402.store.ledger import SqlStore

if TYPE_CHECKING:
    from guard402.reports.reconcile.report import Reconciliation

C = TypeVar("C")

_tasks: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("guard402_tasks", default=())


def checked_label(what: str, label: str) -> str:
    most = limits.LABEL_CHARACTERS
    if not (isinstance(label, str) and 0 < len(label) <= most and label.isprintable()):
        message = f"A {what} is 1 to {most} printable characters, not {quoted(label)}."
        raise InputError("bad_label", message)
    return label


def attribution_for(run: str | None) -> Attribution:
    return Attribution(run, dict(_tasks.get()).get(run) if run else None)


class _RunOwner(HasBinding, Protocol):
    """What a run uses of the guard that made it."""

    _store: SqlStore
    _rpcs: Rpcs

    @property
    def policy(self) -> Policy: ...

    def payments(self, *, run: str | None = None) -> list[Payment]: ...


class Run:
    """A job whose payments count together. `Guard.run` makes one.

    Its budget is kept in the store, so it holds in every thread and process.

    Attributes:
        id: The name that it was given.
    """

    def __init__(self, guard: _RunOwner, run_id: str) -> None:
        self._guard = guard
        self.id = checked_label("run id", run_id)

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
        token = _tasks.set((*_tasks.get(), (self.id, checked_label("task label", label))))
        try:
            yield
        finally:
            _tasks.reset(token)

    @property
    def spent(self) -> Decimal:
        """The real dollars that are settled or at risk. `Guard.budgets` shows testnets too."""
        scope = Scope("run", self.id, FOR_GOOD, testnet=False)
        return to_decimal(self._guard._store.read(lambda ledger: ledger.tallies.spent(scope)))

    @property
    def remaining(self) -> Decimal | None:
        """The dollars left of its budget, or None if it has no budget."""
        own = self._guard._store.read(lambda ledger: ledger.controls.run_budget(self.id))
        for budget in budgets.run_budget(self._guard.policy, own, self.id, testnet=False):
            return max(to_decimal(budget.micros) - self.spent, to_decimal(0))
        return None

    def payments(self) -> list[Payment]:
        """Returns this run's payments, oldest first."""
        return self._guard.payments(run=self.id)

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

        task = None if fields.get("allocation") else attribution_for(self.id).task
        return add_step(self._guard._store, self.id, {"task_key": task} | fields)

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
        from guard402.reports.audit import Audit

        audit = Audit(self._guard._store, self._guard._rpcs, self._guard.policy, on_progress)
        return audit.export(self.id, declared_total, check_chain=check_chain).to_json()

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
        from guard402.reports.audit import Audit

        audit = Audit(self._guard._store, self._guard._rpcs, self._guard.policy, on_progress)
        return audit.report(audit.export(self.id, declared_total))

    def _binding(self) -> Binding:
        binding = self._guard._binding()
        return replace(binding, attribution=binding.attribution and attribution_for(self.id))
