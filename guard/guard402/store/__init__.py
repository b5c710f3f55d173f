"""The ledger in SQL, on SQLite or PostgreSQL."""

import os
import re
import threading
import warnings
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from guard402.io.folders import state_folder
from guard402.model.errors import InputError, require_extra
from guard402.store.database import Clock, Database
from guard402.store.ledger import SqlStore

D = TypeVar("D", bound=Database)
StoreLocation = str | os.PathLike[str] | None  # None is the user's own store

# How SQLite and SQLAlchemy spell a database in memory.
_IN_MEMORY = re.compile(r"(?i):memory:|[?&]mode=memory|^sqlite://$")
_URL = re.compile(r"(?i)://|^postgres(ql)?:")

_databases: weakref.WeakValueDictionary[str, Database] = weakref.WeakValueDictionary()
_opening = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening.release
    )


def is_postgres(location: str | os.PathLike[str]) -> bool:
    return str(location).startswith(("postgresql://", "postgres://"))


def looks_like_a_url(location: str | os.PathLike[str]) -> bool:
    """If a mistyped URL were taken for a path, each machine would quietly get its own budget."""
    return _URL.search(str(location)) is not None


def memory_advice(location: str | os.PathLike[str]) -> str:
    """Returns what to do instead, if `location` asks for a store in memory, or else nothing."""
    if not _IN_MEMORY.search(str(location)):
        return ""
    return "No store is kept in memory. For a test, use guard402.testing.throwaway_guard()."


def open_store(location: str | os.PathLike[str], clock: Clock | None = None) -> SqlStore:
    """Returns the store at a path or a postgresql:// URL.

    Nothing is opened or created until the store is first used, and all of a process's handles on
    one store share its connections. `clock` replaces the store's own clock.
    """
    if is_postgres(location):
        require_extra("postgres", "psycopg")
        from guard402.store.postgres.database import PostgresDatabase

        return SqlStore(_shared(str(location), PostgresDatabase), clock)
    if looks_like_a_url(location):
        message = "store is a file's path, or a postgresql:// URL."
        raise InputError("bad_setting", message, memory_advice(location))
    from guard402.store.sqlite import SqliteDatabase

    # The path is resolved now, so that a later chdir cannot start a second budget.
    database = _shared(str(Path(location).expanduser().resolve()), SqliteDatabase)
    if advice := memory_advice(location):
        warnings.warn(f"The store is the file {database.path}, which lasts. {advice}", stacklevel=2)
    database.forget_replaced_file()
    return SqlStore(database, clock)


def _shared(location: str, kind: Callable[[str], D]) -> D:
    with _opening:
        database = _databases[location] = _databases.get(location) or kind(location)
    return cast(D, database)


def store_at(location: StoreLocation | SqlStore) -> SqlStore:
    if isinstance(location, SqlStore):
        return location
    return open_store(location or state_folder() / "ledger.sqlite3")
