"""How the threads of alerts use the store, so that they keep out of a payment's way."""

from collections.abc import Callable
from contextlib import closing
from copy import copy
from typing import TypeVar

from guard402.io.patience import Patience
from guard402.model import limits
from guard402.store.ledger import SqlLedger, SqlStore

T = TypeVar("T")


def borrowed(store: SqlStore) -> "closing[SqlStore]":
    """Another handle on the store, so that work which outlasts its guard leaves nothing open."""
    return closing(copy(store))


def write(store: SqlStore, work: Callable[[SqlLedger], T]) -> T:
    """A write that gives up early. It outlives its process, but does not wait for the disk."""

    def unsynced(ledger: SqlLedger) -> T:
        ledger.need_not_sync()
        return work(ledger)

    return Patience(limits.ALERT_STORE_SECONDS).run(lambda: store.write(unsynced))
