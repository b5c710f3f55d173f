"""A transaction, as the tables see it on either database.

Its queries read a snapshot. Its changes are only noted, together with the conditions on which they
rest, and the database then makes them all in one step or none. So no lock is held while Python
runs, and a query never sees the changes of its own transaction.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from guard402.model.digests import digest

# Takes SQL with `?` placeholders, and gives rows. Flags go in as bool or int, and come out as int.
Query = Callable[[str, Sequence[Any]], Sequence[Any]]


class Statement(NamedTuple):
    sql: str
    values: Sequence[Any]
    # A condition must select a row, and a checked change must touch one, or nothing is committed.
    kind: Literal["change", "checked change", "condition"]


class Transaction:
    def __init__(self, query: Query, now: float) -> None:
        self.query, self.now = query, now
        self.statements: list[Statement] = []
        self.is_durable = True
        # True while queries are only being gathered, to send together. Their rows come back empty.
        self.is_rehearsal = False

    def change(self, sql: str, *values: Any) -> None:
        self.statements.append(Statement(sql, values, "change"))

    @property
    def has_changes(self) -> bool:
        return any(statement.kind != "condition" for statement in self.statements)


class Table:
    """The queries and changes on one subject, within one transaction."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._now = transaction.now

    def _rows(self, sql: str, *values: Any) -> Sequence[Any]:
        return self._transaction.query(sql, values)

    def _row(self, sql: str, *values: Any) -> Any:
        return next(iter(self._transaction.query(sql, values)), None)

    def _value(self, sql: str, *values: Any) -> Any:
        rows = self._transaction.query(sql, values)
        return rows[0][0] if rows else None

    def _change(self, sql: str, *values: Any) -> None:
        self._transaction.change(sql, *values)

    def _change_a_row(self, sql: str, *values: Any) -> None:
        """A change that stops the whole commit if it finds no row to change."""
        self._transaction.statements.append(Statement(sql, values, "checked change"))

    def _require(self, condition: str, *values: Any) -> None:
        """Stops the whole commit unless this holds, after the changes that were noted before it."""
        statement = Statement(f"SELECT 1 WHERE {condition}", values, "condition")
        self._transaction.statements.append(statement)

    def _keep_latest(self, count: int, table: str, where: str, *values: Any) -> None:
        """Of the rows that meet `where`, drops all but the latest `count`."""
        self._change(
            f"DELETE FROM {table} WHERE {where} AND seq <= (SELECT seq FROM {table}"
            f" WHERE {where} ORDER BY seq DESC LIMIT 1 OFFSET ?)",
            *(*values, *values, count),
        )


@lru_cache(maxsize=256)
def key_of(endpoint_or_origin: str) -> str:
    return digest(endpoint_or_origin)


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


def containing(column: str, text: str) -> tuple[str, str]:
    """Returns the condition that `column` holds `text`, in any letter case, and its one value."""
    literal = text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return f"LOWER({column}) LIKE LOWER(?) ESCAPE '!'", f"%{literal}%"
