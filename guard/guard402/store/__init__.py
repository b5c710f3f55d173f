"""The ledger in SQL."""

import os

from guard402.protocol.errors import InputError
from guard402.protocol.extras import require_extra
from guard402.store.ledger import SqlStore


def is_postgres(location: str | os.PathLike[str]) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


def open_store(location: str | os.PathLike[str]) -> SqlStore:
    """Touches nothing until the store is first used."""
    if is_postgres(location):
        require_extra("postgres", "psycopg")
        from guard402.store.postgres.store import PostgresStore

        return PostgresStore(str(location))
    if "://" in str(location) or str(location).lower().startswith("postgresql:"):
        # Taken for a path, a mistyped URL would quietly give each machine a budget of its own.
        raise InputError("bad_setting", "store is a file's path, or a postgresql:// URL.")
    from guard402.store.sqlite import SqliteStore

    return SqliteStore(location)
