"""The ledger in SQL."""

import os

from guard402.io.folders import state_folder
from guard402.model.errors import InputError, require_extra
from guard402.store.ledger import Clock, SqlStore


def is_postgres(location: str | os.PathLike[str]) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


def open_store(location: str | os.PathLike[str], clock: Clock | None = None) -> SqlStore:
    """Touches nothing until the store is first used. `clock` stands in for the store's own."""
    if is_postgres(location):
        require_extra("postgres", "psycopg")
        from guard402.store.postgres.store import PostgresStore

        return PostgresStore(str(location), clock)
    if "://" in str(location) or str(location).lower().startswith("postgresql:"):
        # Taken for a path, a mistyped URL would quietly give each machine a budget of its own.
        raise InputError("bad_setting", "store is a file's path, or a postgresql:// URL.")
    from guard402.store.sqlite import SqliteStore

    return SqliteStore(location, clock)


StoreLocation = str | os.PathLike[str] | None  # None is the user's own store


def store_at(location: StoreLocation | SqlStore) -> SqlStore:
    if isinstance(location, SqlStore):
        return location
    return open_store(location or state_folder() / "ledger.sqlite3")
