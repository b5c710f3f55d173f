"""The ledger in SQL."""

import os

from guard402.store.ledger import SqlStore


def open_store(location: str | os.PathLike[str]) -> SqlStore:
    """Touches nothing until the store is first used."""
    from guard402.store.sqlite import SqliteStore

    return SqliteStore(location)
