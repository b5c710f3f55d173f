"""The store, the same on every database."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from guard402.io.patience import current_patience
from guard402.purchase.ledger import Lease, StalePlan
from guard402.purchase.payment import Purchase
from guard402.store.agents import Agents
from guard402.store.allowances import Allowances
from guard402.store.baselines import Baselines
from guard402.store.controls import Controls
from guard402.store.database import Clock, Database
from guard402.store.families import Families
from guard402.store.holds import Holds
from guard402.store.payments import Payments
from guard402.store.probes import Probes
from guard402.store.quotes import Quotes
from guard402.store.refusals import Refusals
from guard402.store.selection import Selection
from guard402.store.spend_totals import SpendTotals
from guard402.store.sql import Transaction
from guard402.store.tallies import Tallies

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 0.05
_PAGE_ROWS = 1000
_IS_ALIVE = "SELECT lease_is_alive(?)"


class SqlLedger:
    """One transaction's view of the tables."""

    def __init__(self, transaction: Transaction) -> None:
        self.transaction, self.now = transaction, transaction.now
        self.tallies = Tallies(transaction)
        self.payments = Payments(transaction, self.tallies)
        self.baselines = Baselines(transaction)
        self.families = Families(transaction)
        self.probes = Probes(transaction)
        self.quotes = Quotes(transaction)
        self.holds = Holds(transaction)
        self.controls = Controls(transaction)
        self.agents = Agents(transaction)
        self.allowances = Allowances(transaction)
        self.spend_totals = SpendTotals(transaction)
        self.refusals = Refusals(transaction)

    def is_alive(self, lease_id: str) -> bool:
        return any(alive for (alive,) in self.transaction.query(_IS_ALIVE, [lease_id]))

    def need_not_sync(self) -> None:
        self.transaction.is_durable = False

    def postpone(self) -> Any:
        statements = self.transaction.statements if self.transaction.has_changes else []
        self.transaction.statements = []
        return statements

    def resume(self, postponed: Any) -> None:
        self.transaction.statements += postponed


class SqlStore:
    """One guard's handle on a database. purchase/ledger.py says what each method promises."""

    def __init__(self, database: Database, clock: Clock | None = None) -> None:
        self.database, self.location = database, database.location
        self._clock = clock  # By default, the database tells the time.
        # Is given `Payments.changed` after a commit. It must not raise.
        self.on_payments_changed: Callable[[list[tuple[Purchase, Purchase]]], None] | None = None

    def read(self, work: Callable[[SqlLedger], T]) -> T:
        def reading(transaction: Transaction) -> T:
            result = work(SqlLedger(transaction))
            assert not transaction.has_changes, "a read cannot change the store"
            return result

        self.database.users.add(self)
        return self.database.read(reading, self._clock)

    def write(self, work: Callable[[SqlLedger], T], *, once: bool = False) -> T:
        def drafting(transaction: Transaction) -> tuple[T, list[tuple[Purchase, Purchase]]]:
            ledger = SqlLedger(transaction)
            return work(ledger), ledger.payments.changed

        self.database.users.add(self)
        patience, pause = current_patience(), 0.001
        while True:
            (result, changed), transaction = self.database.draft(drafting, self._clock, patience)
            if not transaction.has_changes or self.database.commit(transaction, patience):
                if changed and self.on_payments_changed:
                    self.on_payments_changed(changed)
                return result
            if once:
                raise StalePlan
            if not patience.seconds_left:
                raise self.database.too_busy()
            # Writers that have just collided would otherwise do so again.
            time.sleep(random.random() * pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def connect(self) -> None:
        """Creates or upgrades the store now, which otherwise waits for its first use."""
        self.read(lambda ledger: ledger.controls.frozen())

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        return self.database.submit(work)

    def lease(self) -> Lease:
        return self.database.lease()

    def close(self) -> None:
        """The last of a database's users to close gives its connections back."""
        self.database.users.discard(self)
        if not self.database.users:
            self.database.close()

    def payments(self, which: Selection, limit: int | None = None) -> Iterator[Purchase]:
        """The payments that exist now, oldest first, without their signed bytes.

        Each page is a snapshot of its own, so a slow reader keeps nothing open in the database.
        """
        after, last = self.read(lambda ledger: ledger.payments.span(which, limit))
        while after < last:
            page, after = self.read(partial(_page, which, after, last))
            yield from page


def _page(which: Selection, after: int, last: int, ledger: SqlLedger) -> tuple[list[Purchase], int]:
    return ledger.payments.page(which, after, last, _PAGE_ROWS)
