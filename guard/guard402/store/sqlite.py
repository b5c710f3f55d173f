"""The default store: one SQLite file, shared by every process on the machine."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.store import file_leases, schema
from guard402.store.ledger import Clock, SqlLedger

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"g402")
_FIXES = {
    "SQLITE_BUSY": "Another program holds its write lock. End that program, then try again.",
    "SQLITE_FULL": "Free some disk space, then try again.",
    "SQLITE_CORRUPT": "Restore it from a backup, or move it aside to start with an empty ledger.",
    "SQLITE_NOTADB": "Check the path. If it is right, restore the file from a backup.",
}
_USUAL_FIX = "Check that its folder is writable and the disk has room, or name another store."


class _Session:
    """One connection, which threads take turns at. It opens when it is first needed."""

    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.connection: sqlite3.Connection | None = None
        with _opening:
            _sessions.add(self)

    def disconnect(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.close()


class SqliteStore:
    """The store on SQLite.

    One connection writes, and each reader has its own, so that a reader blocks nobody.
    """

    def __init__(self, path: str | os.PathLike[str], clock: Clock | None = None) -> None:
        # The path is resolved now, so that a later chdir cannot start a second budget.
        self.path = Path(path).expanduser().resolve()
        self.location = str(self.path)
        self._clock = clock or time.time
        self._writer = _Session()
        self._idle_readers: list[_Session] = []
        self._lease_file = -1

    def write(self, work: Callable[[SqlLedger], T]) -> T:
        deadline, session = time.monotonic() + limits.STORE_WAIT_SECONDS, self._writer
        # With `acquire` and `try`, Ctrl-C between the two would leave the lock held.
        with session.turn:
            # A signal handler may call the guard in the middle of this thread's transaction.
            is_nested = session.connection is not None and session.connection.in_transaction
            if is_nested or time.monotonic() > deadline:
                raise self._failure("it stayed locked", _FIXES["SQLITE_BUSY"])
            return self._transact(session, work, writable=True)

    def read(self, work: Callable[[SqlLedger], T]) -> T:
        try:
            session = self._idle_readers.pop()
        except IndexError:
            session = _Session()
        try:
            with session.turn:
                return self._transact(session, work, writable=False)
        finally:
            self._idle_readers.append(session)

    def _transact(self, session: _Session, work: Callable[[SqlLedger], T], writable: bool) -> T:
        try:
            connection = session.connection = session.connection or self._connect(writable)
            with connection:
                # Taking the write lock first is what makes a budget check safe to act on.
                connection.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
                [(version,)] = connection.execute("PRAGMA user_version")
                schema.refuse_newer(version, str(self.path))
                now = self._clock()
                return work(SqlLedger(connection.execute, now, self._is_alive, writable=writable))
        except (sqlite3.Error, OSError) as error:
            session.disconnect()
            fix = _FIXES.get(getattr(error, "sqlite_errorname", ""), _USUAL_FIX)
            raise self._failure(getattr(error, "strerror", None) or str(error), fix) from None

    def lease(self) -> file_leases.FileLease:
        return file_leases.FileLease(lambda: self._lease_file)

    def close(self) -> None:
        for session in (*self._idle_readers, self._writer):
            with session.turn:
                session.disconnect()

    def _is_alive(self, lease_id: str) -> bool:
        return file_leases.is_alive(self._lease_file, lease_id)

    def _failure(self, cause: str, fix: str) -> StoreError:
        message = f"the store at {self.path} cannot be used: {cause}"
        return StoreError("store_unavailable", message, fix)

    def _connect(self, writable: bool) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The file is created here because SQLite would make it world-readable. An existing file
        # must never be opened here: closing any handle on it drops this process's locks on it.
        with _creating, suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        connection = sqlite3.connect(
            self.path, limits.STORE_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(connection)
            self._lease_file = file_leases.open_lease_file(Path(f"{self.path}-leases"))
        except BaseException:
            connection.close()
            raise
        if not writable:
            connection.execute("PRAGMA query_only = ON")
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        version = self._version(connection)
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        if version == schema.format_version():
            return
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version = self._version(connection)  # Another process may have got there first.
            for statement in schema.upgrade_statements(version, "INTEGER PRIMARY KEY"):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {schema.format_version()}")

    def _version(self, connection: sqlite3.Connection) -> int:
        version, application, tables = connection.execute(
            "SELECT user_version, application_id, (SELECT COUNT(*) FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise self._failure("it is another program's database", "Name another store.")
        schema.refuse_newer(version, str(self.path))
        return int(version)


def _use_wal(connection: sqlite3.Connection) -> None:
    # This one statement ignores the busy timeout when processes start together.
    deadline = time.monotonic() + limits.STORE_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


# A connection must not cross a fork: the child would believe that it holds the parent's locks.
_sessions: weakref.WeakSet[_Session] = weakref.WeakSet()
_paused: list[_Session] = []
_opening = threading.Lock()
_creating = threading.Lock()


def _before_fork() -> None:
    _opening.acquire()
    for session in list(_sessions):
        session.turn.acquire()
        _paused.append(session)
        session.disconnect()


def _after_fork() -> None:
    while _paused:
        _paused.pop().turn.release()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
