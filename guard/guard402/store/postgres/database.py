"""The ledger on PostgreSQL. A snapshot is one round trip, and so is a commit."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

import psycopg

from guard402.io.patience import Patience, current_patience
from guard402.model.errors import StoreError
from guard402.store import schema
from guard402.store.database import Clock, Database, Work
from guard402.store.postgres.leases import Leases, PostgresLease
from guard402.store.postgres.link import Address, Link
from guard402.store.postgres.upgrade import LEDGER_LOCK, lock_the_ledger, upgrade
from guard402.store.sql import Transaction

T = TypeVar("T")
Asked = tuple[str, tuple[Any, ...]]  # a query and its values

# Every setting is local to its transaction, which is all that a pooler keeps together. Compiling
# a query would take far longer than running one of ours.
_SETTINGS = "SET LOCAL search_path = guard402; SET LOCAL jit = off"
_BEGIN_SNAPSHOT = (
    f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS};"
    " SELECT date_part('epoch', clock_timestamp()), version FROM format"
)
_CLOCK_TOLERANCE_SECONDS = 1.0
_CLOCK_TRUSTED_SECONDS = 60.0
_MOST_READERS = 4  # The whole fleet shares the server's connections, which are 100 by default.


class PostgresDatabase(Database):
    """A process has one connection for payments, one for leases, and a few for reports."""

    def __init__(self, url: str) -> None:
        self._address = Address(url)
        super().__init__(str(self._address))
        self._link = self._new_link()
        self._readers: list[Link] = []
        self._idle_readers: list[Link] = []
        self._reader_turns = threading.Semaphore(_MOST_READERS)
        self._leases = Leases(self._address)
        self._turn = threading.RLock()
        # The server's time, and ours by the monotonic clock, when the server last told it.
        self._told_time: tuple[float, float] | None = None
        weakref.finalize(self, self._leases.close).atexit = False
        _databases.add(self)

    def read(self, work: Work[T], clock: Clock | None) -> T:
        def snapshot(link: Link) -> T:
            cursor = link.run(_BEGIN_SNAPSHOT)
            [[(now, version)]] = _results(cursor)
            schema.refuse_newer(version, self.location)

            def query(sql: str, values: Sequence[Any]) -> Sequence[Any]:
                return cursor.execute(_with_values(cursor, sql, values)).fetchall()

            result = work(Transaction(query, clock() if clock else now))
            cursor.execute("COMMIT")
            return result

        return self._on_own_link(snapshot)

    def exclusively(self, work: Callable[[psycopg.Connection[Any]], T]) -> T:
        """Gives `work` the ledger's lock for as long as it takes. Only an import needs that."""

        def locked(link: Link) -> T:
            connection = link.run("SELECT").connection
            lock_the_ledger(connection)
            result = work(connection)
            connection.execute("COMMIT")
            return result

        return self._on_own_link(locked)

    def _on_own_link(self, work: Callable[[Link], T]) -> T:
        patience = current_patience()
        with self._reader_turns:
            if not patience.seconds_left:
                raise self.too_busy()
            return self._on_idle_link(work)

    def _on_idle_link(self, work: Callable[[Link], T]) -> T:
        try:
            link = self._idle_readers.pop()
        except IndexError:
            link = self._new_link()
            self._readers.append(link)
        try:
            return self._or_failure(partial(work, link))
        except BaseException:
            link.drop()  # Whatever state it is in, this ends its transaction.
            raise
        finally:
            self._idle_readers.append(link)

    def draft(
        self, work: Work[T], clock: Clock | None, patience: Patience
    ) -> tuple[T, Transaction]:
        """Rehearses `work` to learn its queries, and sends those together, until none is new."""
        if clock is None and self._estimated_time() is None:
            self._fetch([], patience)
        now = clock() if clock else self._estimated_time(even_if_old=True)
        answers: dict[Asked, Sequence[Any]] = {}
        while True:
            rehearsal = _Rehearsal(answers, now or 0)
            try:
                result = self._or_failure(partial(work, rehearsal))
            except Exception:
                if not rehearsal.is_rehearsal:
                    raise  # Otherwise it may only have tripped on a row that it was not given yet.
            if not rehearsal.is_rehearsal:
                return result, rehearsal
            answers, clock_moved = self._fetch(list(rehearsal.asked), patience)
            if clock is None and clock_moved:
                now = self._estimated_time(even_if_old=True)

    def _estimated_time(self, even_if_old: bool = False) -> float | None:
        """The server's time, without asking it, since our queries hold the time."""
        if self._told_time is None:
            return None
        told, when = self._told_time
        age = time.monotonic() - when
        return told + age if even_if_old or age < _CLOCK_TRUSTED_SECONDS else None

    def _fetch(
        self, asked: list[Asked], patience: Patience
    ) -> tuple[dict[Asked, Sequence[Any]], bool]:
        """The rows of each query in one snapshot, and whether our idea of the time was wrong."""

        def script(cursor: psycopg.ClientCursor[Any]) -> str:
            queries = (_with_values(cursor, *query) for query in asked)
            return "; ".join([_BEGIN_SNAPSHOT, *queries, "COMMIT"])

        self._leases.flush()  # A lease that we have let go of must not look alive.
        sent = time.monotonic()
        [[(now, version)], *rows] = self._round_trip(script, patience, is_repeatable=True)
        schema.refuse_newer(version, self.location)
        return dict(zip(asked, rows, strict=True)), self._note_time(now, sent)

    def _note_time(self, told: float, sent: float) -> bool:
        """Corrects our estimate of the server's time, and says whether it was wrong.

        The server told the time before it ran the queries, so a slow one must not look like a jump
        of its clock. Every query that holds the time would be asked again, and again be slow.
        """
        estimate, received = self._estimated_time(even_if_old=True) or 0, time.monotonic()
        nearest = min(max(estimate, told), told + received - sent)
        was_wrong = abs(nearest - estimate) > _CLOCK_TOLERANCE_SECONDS
        self._told_time = told if was_wrong else nearest, received
        return was_wrong

    def commit(self, transaction: Transaction, patience: Patience) -> bool:
        def script(cursor: psycopg.ClientCursor[Any]) -> str:
            statements = [
                _with_values(cursor, sql, values) for sql, values, _ in transaction.statements
            ]
            must_match = [statement.kind != "change" for statement in transaction.statements]
            # Under READ COMMITTED, each statement sees all that was committed before the lock.
            return cursor.mogrify(
                f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS};"
                f" SET LOCAL lock_timeout = {max(int(patience.seconds_left * 1000), 1)};"
                f" SET LOCAL synchronous_commit = {'on' if transaction.is_durable else 'off'};"
                f" SELECT apply_changes({LEDGER_LOCK}, {schema.format_version()},"
                f" ARRAY[{', '.join(['%s'] * len(statements))}], %s); COMMIT",
                [*statements, must_match],
            )

        [[(outcome,)]] = self._round_trip(script, patience, is_repeatable=False)
        if outcome == "newer format":
            self._fetch([], patience)  # This names the format, as it refuses it.
        if outcome not in ("done", "stale"):
            raise self._address.failure(outcome)
        return bool(outcome == "done")

    def _round_trip(
        self,
        script: Callable[[psycopg.ClientCursor[Any]], str],
        patience: Patience,
        is_repeatable: bool,
    ) -> list[Sequence[Any]]:
        def send() -> list[Sequence[Any]]:
            return _results(self._link.run(script, is_repeatable=is_repeatable))

        with self._turn:  # Ctrl-C can come between an `acquire` and its `try`, but not here.
            # A signal handler may call the guard in the middle of this thread's own round trip.
            if not patience.seconds_left or self._link.is_busy:
                raise self.too_busy()
            return self._or_failure(send)

    def _or_failure(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except psycopg.Error as error:
            failure = self._address.failure(str(error))
        raise failure  # Outside the handler, since psycopg's error holds the password.

    def too_busy(self) -> StoreError:
        return self._address.too_busy()

    def lease(self) -> PostgresLease:
        return PostgresLease(self._leases)

    def close(self) -> None:
        super().close()
        with self._turn:
            self._link.drop()
        with suppress(IndexError):
            while True:  # Each is taken off the list first, since another thread may begin a read.
                link = self._idle_readers.pop()
                self._readers.remove(link)
                link.drop()
        self._leases.close_if_idle()

    def _new_link(self) -> Link:
        return Link(self._address, partial(upgrade, where=self.location))

    def _after_fork(self) -> None:
        for link in (self._link, *self._readers):
            link.abandon()
        self._readers, self._idle_readers = [], []
        self._reader_turns = threading.Semaphore(_MOST_READERS)
        self._leases.forget()
        self._turn = threading.RLock()


class _Rehearsal(Transaction):
    """Answers each query from an earlier snapshot, and notes those that it cannot."""

    def __init__(self, answers: dict[Asked, Sequence[Any]], now: float) -> None:
        super().__init__(self._answer, now)
        self._answers = answers
        self.asked: dict[Asked, None] = {}

    def _answer(self, sql: str, values: Sequence[Any]) -> Sequence[Any]:
        query = sql, tuple(values)
        self.asked[query] = None
        self.is_rehearsal |= query not in self._answers
        return self._answers.get(query, ())


def _results(cursor: psycopg.Cursor[Any]) -> list[Sequence[Any]]:
    return [cursor.fetchall() for _ in cursor.results() if cursor.description is not None]


def _with_values(cursor: psycopg.ClientCursor[Any], sql: str, values: Iterable[Any]) -> str:
    flags_as_numbers = [int(value) if isinstance(value, bool) else value for value in values]
    return cursor.mogrify(in_psycopgs_form(sql), flags_as_numbers)


@lru_cache(maxsize=256)
def in_psycopgs_form(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


_databases: weakref.WeakSet[PostgresDatabase] = weakref.WeakSet()


def _after_fork() -> None:
    for database in list(_databases):
        database._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
