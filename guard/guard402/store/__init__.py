"""The ledger in SQL."""

import os

from guard402.io.folders import state_folder
from guard402.model.errors import InputError, require_extra
from guard402.store.ledger import Clock, SqlStore


def is_postgres(location: str | os.PathLike[str]) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


def open_store(location: str | os.PathLike[str], clock: Clock | None = None) -> SqlStore:
    """Returns the store at a path or a postgresql:// URL.

    Nothing is opened or created until the store is first used. `clock` replaces the store's own
    clock.
    """
    if is_postgres(location):
        require_extra("postgres", "psycopg")
        from guard402.store.postgres.store import PostgresStore

        return PostgresStore(str(location), clock)
    if "://" in str(location) or str(location).lower().startswith("postgresql:"):
        # If a mistyped URL were taken for a path, each machine would quietly get its own budget.
        raise InputError("bad_setting", "store is a file's path, or a postgresql:// URL.")
    from guard402.store.sqlite import SqliteStore

    return SqliteStore(location, clock)


StoreLocation = str | os.PathLike[str] | None  # None is the user's own store


def store_at(location: StoreLocation | SqlStore) -> SqlStore:
    if isinstance(location, SqlStore):
        return location
    return open_store(location or state_folder() / "ledger.sqlite3")
