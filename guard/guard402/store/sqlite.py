"""The default store: one SQLite file, shared by every process on the machine."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from guard402.io.patience import Patience
from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.store import file_leases, schema
from guard402.store.database import Clock, Database, Work
from guard402.store.sql import Transaction

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"g402")
_BUSY_SLICE_MILLISECONDS = 10  # A writer waits for the lock in slices, so that it can give up.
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


class SqliteDatabase(Database):
    """One connection writes. Each reader has its own, so that it holds nobody up."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = Path(path)
        self._writer = _Session()
        self._writer_syncs: bool | None = True
        self._idle_readers: list[_Session] = []
        self._leases = file_leases.LeaseFile(Path(f"{path}-leases"))
        # A connection keeps the lease file alive until it is garbage collected. Closed that late,
        # the file would drop the locks of this store's next database.
        weakref.finalize(self, self._leases.close).atexit = False
        self._inode: int | None = None

    def read(self, work: Work[T], clock: Clock | None) -> T:
        return self._snapshot(work, clock)[0]

    def draft(
        self, work: Work[T], clock: Clock | None, patience: Patience
    ) -> tuple[T, Transaction]:
        return self._snapshot(work, clock)

    def _snapshot(self, work: Work[T], clock: Clock | None) -> tuple[T, Transaction]:
        try:
            session = self._idle_readers.pop()
        except IndexError:
            session = _Session()

        def query(sql: str, values: Sequence[Any]) -> Sequence[Any]:
            connection = session.connection = session.connection or self._connect(writes=False)
            if not connection.in_transaction:
                connection.execute("BEGIN")
                self._check_format(connection)
            return connection.execute(sql, values).fetchall()

        with session.turn:  # Ctrl-C can come between an `acquire` and its `try`, but not here.
            try:
                transaction = Transaction(query, (clock or time.time)())
                result = work(transaction)
            except (sqlite3.Error, OSError) as error:
                session.disconnect()
                raise self._failure_for(error) from None
            finally:
                if session.connection is not None:
                    session.connection.rollback()
                self._idle_readers.append(session)
        return result, transaction

    def commit(self, transaction: Transaction, patience: Patience) -> bool:
        session = self._writer
        with session.turn:
            # A signal handler may call the guard in the middle of this thread's own commit.
            if session.connection is not None and session.connection.in_transaction:
                raise self.too_busy()
            try:
                connection = session.connection = session.connection or self._connect(writes=True)
                self._set_syncing(connection, transaction.is_durable)
                with connection:
                    self._lock(connection, patience)
                    self._check_format(connection)
                    return _apply(connection, transaction)
            except (sqlite3.Error, OSError) as error:
                session.disconnect()
                raise self._failure_for(error) from None

    def _set_syncing(self, connection: sqlite3.Connection, syncs: bool) -> None:
        if syncs != self._writer_syncs:
            # If this is interrupted, no value matches, so the next commit sets it again.
            self._writer_syncs = None
            connection.execute(f"PRAGMA synchronous = {'FULL' if syncs else 'NORMAL'}")
            self._writer_syncs = syncs

    def _lock(self, connection: sqlite3.Connection, patience: Patience) -> None:
        while True:
            try:
                connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            if not patience.seconds_left:
                raise self.too_busy()

    def _check_format(self, connection: sqlite3.Connection) -> None:
        [(version,)] = connection.execute("PRAGMA user_version")
        schema.refuse_newer(version, self.location)

    def lease(self) -> file_leases.FileLease:
        return file_leases.FileLease(self._leases, keeper=self)

    def forget_replaced_file(self) -> None:
        """Open connections would go on using a file that was deleted, or restored from a backup."""
        with suppress(OSError):
            if self._inode in (None, self.path.stat().st_ino):
                return
        self.close()

    def close(self) -> None:
        super().close()
        for session in (*self._idle_readers, self._writer):
            with session.turn:
                session.disconnect()
        self._leases.close()

    def too_busy(self) -> StoreError:
        return self._failure("it stayed locked", _FIXES["SQLITE_BUSY"])

    def _failure_for(self, error: Exception) -> StoreError:
        fix = _FIXES.get(getattr(error, "sqlite_errorname", ""), _USUAL_FIX)
        return self._failure(getattr(error, "strerror", None) or str(error), fix)

    def _failure(self, cause: str, fix: str) -> StoreError:
        message = f"the store at {self.path} cannot be used: {cause}"
        return StoreError("store_unavailable", message, fix)

    def _connect(self, *, writes: bool) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite would create it world-readable. Never reopen it here: closing any handle on the
        # file drops this process's locks on it.
        with _creating, suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        connection = sqlite3.connect(
            self.path, limits.STORE_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(connection)
            self._inode = self.path.stat().st_ino
            connection.create_function("lease_is_alive", 1, self._leases.is_alive)
            if writes:
                connection.execute(f"PRAGMA busy_timeout = {_BUSY_SLICE_MILLISECONDS}")
                self._writer_syncs = True
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        version = self._version(connection)
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # macOS otherwise stops at the drive's cache.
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


def _apply(connection: sqlite3.Connection, transaction: Transaction) -> bool:
    for sql, values, kind in transaction.statements:
        cursor = connection.execute(sql, values)
        if kind != "change" and not (cursor.fetchall() if kind == "condition" else cursor.rowcount):
            connection.rollback()
            return False
    return True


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
