"""What the queries need from a database driver."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Protocol

from guard402.model.digests import digest


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...


# Takes SQL with `?` placeholders. Flags go in as bool or int, and come out as int.
Execute = Callable[[str, Sequence[Any]], Cursor]


class Table:
    """The queries on one subject, within one transaction."""

    def __init__(self, execute: Execute, now: float) -> None:
        self._execute = execute
        self._now = now

    def _run(self, sql: str, *values: Any) -> Cursor:
        return self._execute(sql, values)

    def _value(self, sql: str, *values: Any) -> Any:
        row = self._execute(sql, values).fetchone()
        return None if row is None else row[0]

    def _keep_latest(self, table: str, endpoint: str, count: int) -> None:
        self._run(
            f"DELETE FROM {table} WHERE endpoint = ? AND seq <= (SELECT seq FROM {table}"
            " WHERE endpoint = ? ORDER BY seq DESC LIMIT 1 OFFSET ?)",
            *(endpoint, endpoint, count),
        )


@lru_cache(maxsize=256)
def key_of(endpoint_or_origin: str) -> str:
    return digest(endpoint_or_origin)


def placeholders(count: int) -> str:
    return ", ".join("?" * count)
