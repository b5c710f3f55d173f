"""Copies a SQLite store into PostgreSQL."""

import sqlite3
import tempfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg

from guard402.model.digests import digest
from guard402.model.errors import InputError
from guard402.store import open_store
from guard402.store.ledger import SqlStore
from guard402.store.postgres.database import PostgresDatabase, in_psycopgs_form
from guard402.store.postgres.link import patient
from guard402.store.spend_totals import COUNT_INSERTED
from guard402.store.sql import placeholders

_ROWS_A_STATEMENT = 200
_DERIVED = ("tallies", "spend_totals")


def import_store(source: Path, target: SqlStore) -> dict[str, int]:
    """Copies a store in one transaction, and returns how many rows each table gained.

    `source` is only read.
    """
    database = target.database
    assert isinstance(database, PostgresDatabase)
    with tempfile.TemporaryDirectory() as folder:
        # The rows come from a copy, which can be migrated without changing the source.
        copy = Path(folder, "copy")
        _back_up(source, copy)
        with closing(open_store(copy)) as store:
            store.connect()
        with closing(sqlite3.connect(copy)) as old:
            return database.exclusively(lambda new: _copy(old, new))


def _back_up(source: Path, copy: Path) -> None:
    try:
        with (
            closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(copy)) as snapshot,
        ):
            original.backup(snapshot)
    except sqlite3.Error as error:
        raise InputError("bad_store", f"{source} cannot be read as a store: {error}.") from None


def _copy(old: sqlite3.Connection, new: psycopg.Connection[Any]) -> dict[str, int]:
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"
    tables = [name for (name,) in old.execute(sql, ()) if name not in _DERIVED]
    marked = "INSERT INTO imports (source) VALUES (%s) ON CONFLICT DO NOTHING"
    if not new.execute(marked, [_identity(old)]).rowcount:
        # This store was imported before, and the fleet has moved on since. A used approval or a
        # lifted freeze must not come back, so only what is never deleted is copied.
        tables = ["agents", "payments", "steps"]
    [(last,)] = new.execute("SELECT COALESCE(MAX(seq), 0) FROM payments")
    added = {table: _copy_table(old, new, table) for table in tables}
    with patient(new):
        new.execute(in_psycopgs_form(COUNT_INSERTED), [last])
    new.execute("DELETE FROM tallies")  # They are rebuilt from the payments.
    return added


def _identity(store: sqlite3.Connection) -> str:
    """Returns an id for a source store, which stays the same as its file grows or moves."""
    firsts = (
        "SELECT id FROM payments ORDER BY seq LIMIT 1",
        "SELECT first_seen FROM quotes ORDER BY seq LIMIT 1",
        "SELECT frozen_at FROM payment_freezes",
        "SELECT run FROM runs ORDER BY rowid LIMIT 1",
    )
    return digest(next(filter(None, (store.execute(sql, ()).fetchone() for sql in firsts)), None))


def _copy_table(old: sqlite3.Connection, new: psycopg.Connection[Any], table: str) -> int:
    sql = "SELECT name FROM pragma_table_info(?) WHERE name <> 'seq'"
    columns = [name for (name,) in old.execute(sql, [table])]
    rows = iter(old.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY rowid", ()))
    added = 0
    while batch := list(islice(rows, _ROWS_A_STATEMENT)):
        values = ", ".join([f"({placeholders(len(columns))})"] * len(batch))
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} ON CONFLICT DO NOTHING"
        flat = [value for row in batch for value in row]
        added += new.execute(in_psycopgs_form(sql), flat).rowcount
    return added
