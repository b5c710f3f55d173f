"""One transaction's view of the store, the same on every database."""

from collections.abc import Callable
from typing import Protocol, TypeVar, runtime_checkable

from guard402.purchase.ledger import Lease
from guard402.store.baselines import Baselines
from guard402.store.controls import Controls
from guard402.store.holds import Holds
from guard402.store.payments import Payments
from guard402.store.quotes import Quotes
from guard402.store.sql import Execute
from guard402.store.tallies import Tallies

T = TypeVar("T")
Clock = Callable[[], float]  # gives Unix seconds


class SqlLedger:
    def __init__(
        self, execute: Execute, now: float, is_alive: Callable[[str], bool], *, writable: bool
    ) -> None:
        self.execute = execute
        self.now = now
        self.tallies = Tallies(execute, now, writable=writable)
        self.payments = Payments(execute, now, self.tallies)
        self.baselines = Baselines(execute, now)
        self.quotes = Quotes(execute, now)
        self.holds = Holds(execute, now)
        self.controls = Controls(execute, now)
        self._is_alive = is_alive

    def is_alive(self, lease_id: str) -> bool:
        return self._is_alive(lease_id)


@runtime_checkable
class SqlStore(Protocol):
    """The purchase flow's `Store`, with the queries that reports need too."""

    @property
    def location(self) -> str: ...

    def write(self, work: Callable[[SqlLedger], T]) -> T: ...
    def read(self, work: Callable[[SqlLedger], T]) -> T: ...

    def lease(self) -> Lease: ...
    def close(self) -> None:
        """Closes the store's connections. The next use opens them again."""
