"""What the benchmarks share: a seller, buyers in processes of their own, and the table of rows."""

import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from benchmarks.seller import seller_process
from guard402.purchase.payment import Purchase

Row = tuple[str, float, float | None]  # what, figure, the most that it should be


class Bench:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.url = stack.enter_context(seller_process())
        # Beside the checkout, since a temporary folder may be in memory, where a commit is free.
        self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".bench", dir="."))

    def store(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder)).resolve() / "ledger.sqlite3"

    def filled(self, store: Path | str, rows: int) -> Path | str:
        """Makes one payment, and copies it over ten days, so that a tenth is in the window."""
        subprocess.run(self.command("guard", "/data", store), input=b"1\n", capture_output=True)
        when = f"{time.time()} - ({rows} - n) * {864_000 / rows}"
        changed = {"id": "id || n", "created_at": when, "expires_at": when}
        values = ", ".join(changed.get(name, name) for name in Purchase._fields)
        with closing(connect(store)) as connection:
            connection.execute(
                "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers"
                f" WHERE n < {rows}) INSERT INTO payments ({', '.join(Purchase._fields)})"
                f" SELECT {values} FROM numbers, payments"
            )
            connection.execute("DELETE FROM tallies")
            connection.commit()
        return store

    def command(self, kind: str, path: str, store: Path | str | None = None) -> list[str]:
        arguments = kind, self.url + path, str(store or self.store())
        return [sys.executable, "-m", "benchmarks.buyer", *arguments]

    def buyer(self, kind: str, path: str, store: Path | str | None = None) -> subprocess.Popen[str]:
        command, pipe = self.command(kind, path, store), subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        return self._stack.enter_context(process)


def connect(store: Path | str) -> sqlite3.Connection | psycopg.Connection:
    if isinstance(store, Path):
        return sqlite3.connect(store)
    return psycopg.connect(store, options="-c search_path=guard402")


def call(buyer: subprocess.Popen[str], count: int) -> tuple[float, int]:
    """CPU seconds for `count` calls, and peak memory since the process began."""
    assert buyer.stdin and buyer.stdout
    print(count, file=buyer.stdin, flush=True)
    seconds, peak = buyer.stdout.readline().split()
    return float(seconds), int(peak)


def seconds_to_pay(buyer: subprocess.Popen[str]) -> float:
    started = time.perf_counter()
    call(buyer, 1)
    return time.perf_counter() - started


def report(*parts: Callable[[Bench], Iterator[Row]]) -> None:
    """Runs the parts that the command line names, or all of them."""
    for part in parts:
        if sys.argv[1:] and part.__name__ not in sys.argv[1:]:
            continue
        with ExitStack() as stack:
            for what, figure, most in part(Bench(stack)):
                met = "" if most is None else f"{'within' if figure <= most else 'OVER'} {most}"
                print(f"{what:60} {figure:6.2f}  {met}", flush=True)
