"""One connection to PostgreSQL that times out, reconnects, and never shows its password."""

import os
import re
import selectors
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from guard402.model import limits
from guard402.model.errors import InputError, StoreError
from guard402.model.text import excerpt

_DEFAULTS: dict[str, Any] = {
    "application_name": "guard402",
    "client_encoding": "UTF8",  # From a database in SQL_ASCII, text would otherwise come as bytes.
    "connect_timeout": limits.STORE_CONNECT_SECONDS,
    "keepalives_idle": 30,
}

# SQL, or a function that writes it with the help of a cursor.
Script = str | Callable[[psycopg.ClientCursor[Any]], str]
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Address:
    """A database URL. Nothing that it prints holds the password."""

    def __init__(self, url: str) -> None:
        try:
            self.settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except psycopg.Error:
            self.settings = {}
        # A bare @ or / in a password moves part of it into the host or the database's name.
        names = [str(self.settings.get(part, "")) for part in ("host", "port", "dbname")]
        if not self.settings or "@" in "".join(names) or not re.fullmatch(r"[0-9,]*", names[1]):
            raise InputError(
                "bad_setting",
                "The store's URL cannot be read.",
                "Write postgresql://user:password@host:port/database, and percent-encode any "
                "@, /, ? or % in the password.",
            )
        host, port, database = names
        self._label = f"postgresql://{host}{':' if port else ''}{port}/{database}"

    def __repr__(self) -> str:
        return self._label

    def failure(self, cause: str) -> StoreError:
        password = str(self.settings.get("password", ""))
        cause = " ".join((cause.replace(password, "***") if password else cause).split())
        return StoreError(
            "store_unavailable",
            f"the store at {self} cannot be used: {excerpt(cause, 300)}",
            "Check that the database is up and lets this user in. guard402 reconnects by itself.",
        )

    def too_busy(self) -> StoreError:
        return self.failure("it is too slow for the payments that wait on it")


class _Connection(psycopg.Connection[Any]):
    has_deadline = True

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        # The server's own timeouts are no help when it is the server that hangs.
        steps = _until(gen, limits.STORE_WAIT_SECONDS + 1) if self.has_deadline else gen
        return super().wait(steps, *args, **kwargs)


@contextmanager
def patient(connection: Any) -> Iterator[None]:
    """Lifts the deadline on answers, for a migration, whose time grows with the ledger."""
    connection.has_deadline = False
    try:
        yield
    finally:
        connection.has_deadline = True


def _until(steps: Generator[Any, Any, Any], seconds: float) -> Generator[Any, Any, Any]:
    deadline = time.monotonic() + seconds
    try:
        wanted = next(steps)
        while True:
            ready = yield wanted
            if not ready and time.monotonic() > deadline:
                raise psycopg.OperationalError(f"it gave no answer in {seconds:g} s")
            wanted = steps.send(ready)
    except StopIteration as finished:
        return finished.value


class Link:
    """A connection that reopens when it is needed.

    It is not thread-safe. `greet` runs on each new connection.
    """

    def __init__(self, address: Address, greet: Callable[[psycopg.Connection[Any]], Any]) -> None:
        self._address, self._greet = address, greet
        self._connection: _Connection | None = None
        self.generation = 0  # counts its connections

    def run(self, script: Script, *, is_repeatable: bool = True) -> psycopg.ClientCursor[Any]:
        """Sends statements as one message. A repeatable one is sent again if the link had died."""
        if self.is_open:
            started = time.monotonic()
            try:
                return self._send(script)
            except psycopg.OperationalError as error:
                was_dead = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
                if not (is_repeatable and was_dead and time.monotonic() - started < 1):
                    raise
        # No prepared statements: a pooler may hand each transaction to another session.
        self._connection = _Connection.connect(
            autocommit=True, prepare_threshold=None, **self._address.settings
        )
        self.generation += 1
        try:
            self._greet(self._connection)
        except BaseException:
            self.drop()
            raise
        return self._send(script)

    def _send(self, script: Script) -> psycopg.ClientCursor[Any]:
        assert self._connection
        cursor = psycopg.ClientCursor(self._connection)
        try:
            return cursor.execute(script if isinstance(script, str) else script(cursor))
        except BaseException:
            self.drop()  # It may be left inside a transaction.
            raise

    @property
    def is_open(self) -> bool:
        """A server sends nothing on an idle connection but its goodbye, so this needs no trip."""
        if self._connection is not None and (self._connection.closed or self._has_input()):
            self.drop()
        return self._connection is not None

    def _has_input(self) -> bool:
        assert self._connection
        with _Selector() as selector:
            selector.register(self._connection.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    @property
    def is_busy(self) -> bool:
        return self._connection is not None and self._connection.lock.locked()

    def drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def abandon(self) -> None:
        """Drops the parent's socket in a forked child, without telling the server."""
        if self._connection is not None and not self._connection.closed:
            # Left open, it would keep the parent's locks alive after the parent's death.
            with Path(os.devnull).open() as nothing:
                os.dup2(nothing.fileno(), self._connection.fileno(), inheritable=False)
        self.drop()
