"""What the store needs from one kind of database. All of a process's guards share one."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from guard402.io.patience import Patience
from guard402.model.errors import StoreError
from guard402.purchase.ledger import Lease
from guard402.store.sql import Transaction

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")
Clock = Callable[[], float]  # gives Unix seconds
Work = Callable[[Transaction], T]


class Database(ABC):
    """Each has the SQL function `lease_is_alive(id)`. A method that blocks raises StoreError."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._workers: dict[int, ThreadPoolExecutor] = {}  # by process, since a fork has no threads

    @abstractmethod
    def read(self, work: Work[T], clock: Clock | None) -> T:
        """Runs `work` once, on a snapshot that may last. No payer waits for it."""

    @abstractmethod
    def draft(
        self, work: Work[T], clock: Clock | None, patience: Patience
    ) -> tuple[T, Transaction]:
        """Runs `work` on a snapshot, in as few round trips as it can, perhaps several times."""

    @abstractmethod
    def commit(self, transaction: Transaction, patience: Patience) -> bool:
        """Checks the format, and makes all the changes. False, with none, if a condition fails."""

    @abstractmethod
    def lease(self) -> Lease: ...

    @abstractmethod
    def too_busy(self) -> StoreError:
        """The error for work that ran out of patience."""

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        """Queues work for this database's own thread, so that waiting takes nobody else's."""
        worker = self._workers.get(os.getpid())
        if worker is None:
            from concurrent.futures import ThreadPoolExecutor

            worker = self._workers.setdefault(os.getpid(), ThreadPoolExecutor(1, "guard402-store"))
        return worker.submit(work)

    def close(self) -> None:
        """Gives back its connections and its thread. The next use opens them again."""
        self._workers.pop(os.getpid(), None)  # The thread ends once it has done what is queued.
