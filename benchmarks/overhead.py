"""What the guard costs, as ratios: `python -m benchmarks.overhead [cpu] [start] [ledger] [memory]`.

Each client has a process of its own. They take turns, and a ratio is the median over the turns.
"""

import compileall
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.seller import seller_process
from guard402.purchase.payment import Purchase

ROUNDS, CALLS, STARTS = 30, 40, 9
Row = tuple[str, float, float | None]  # what, ratio, target


class Bench:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.url = stack.enter_context(seller_process())
        # Beside the checkout, since a temporary folder may be in memory, where a commit is free.
        self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".bench", dir="."))

    def store(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder)) / "ledger.sqlite3"

    def command(self, kind: str, path: str, store: Path | str | None = None) -> list[str]:
        arguments = kind, self.url + path, str(store or self.store())
        return [sys.executable, "-m", "benchmarks.buyer", *arguments]

    def buyer(self, kind: str, path: str, store: Path | str | None = None) -> subprocess.Popen[str]:
        command, pipe = self.command(kind, path, store), subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        return self._stack.enter_context(process)


def call(buyer: subprocess.Popen[str], count: int) -> tuple[float, int]:
    """CPU seconds for `count` calls, and peak memory since the process began."""
    assert buyer.stdin and buyer.stdout
    print(count, file=buyer.stdin, flush=True)
    seconds, peak = buyer.stdout.readline().split()
    return float(seconds), int(peak)


def take_turns(buyers: dict[str, subprocess.Popen[str]]) -> dict[str, list[float]]:
    turns: dict[str, list[float]] = {name: [] for name in buyers}
    for _ in range(ROUNDS + 1):
        for name, buyer in buyers.items():
            turns[name].append(call(buyer, CALLS)[0])
    return {name: seconds[1:] for name, seconds in turns.items()}  # The first turn warms up.


def ratio(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))


def cpu(bench: Bench) -> Iterator[Row]:
    kinds = ["bare", "guard", "bare-async", "guard-async"]
    official = ["official-async", "official-coincurve-async"]
    buyers = {kind: bench.buyer(kind, "/data") for kind in [*kinds, *official, "floor"]}
    buyers["new"] = bench.buyer("guard", "/data?q={serial}")
    buyers["bare new"] = bench.buyer("bare", "/data?q={serial}")
    paid = take_turns(buyers)
    bare = paid["bare-async"]
    yield "paid call, sync, over two bare requests", ratio(paid["guard"], paid["bare"]), 1.5
    yield "  with a new query each time", ratio(paid["new"], paid["bare new"]), None
    yield "  only one signature and two commits", ratio(paid["floor"], paid["bare"]), None
    yield "paid call, async, over two bare requests", ratio(paid["guard-async"], bare), 1.8
    yield "  the official SDK as it installs", ratio(paid[official[0]], bare), None
    yield "  the official SDK with coincurve", ratio(paid[official[1]], bare), None
    yield (
        "paid call, async, over the official SDK",
        ratio(paid["guard-async"], paid[official[0]]),
        0.5,
    )
    free = take_turns({kind: bench.buyer(kind, "/free") for kind in kinds})
    yield "free call, sync, over bare", ratio(free["guard"], free["bare"]), 1.05
    yield "free call, async, over bare", ratio(free["guard-async"], free["bare-async"]), 1.05


def start(bench: Bench) -> Iterator[Row]:
    def seconds(command: list[str]) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, input=b"1\n", stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def versus(ours: list[str], theirs: list[str]) -> float:
        return statistics.median(seconds(ours) / seconds(theirs) for _ in range(STARTS))

    for root in ("guard", "cli"):  # as an install does, and as the official SDK's did
        compileall.compile_dir(root, quiet=1)
    paying = bench.command("guard-async", "/data"), bench.command("official-async", "/data")
    yield "start to first paid answer, over the official SDK", versus(*paying), 0.5
    bare = bench.command("bare-async", "/data")
    yield "  bare httpx", versus(bare, paying[1]), None
    script = str(Path(sys.executable).with_name("guard402"))
    helping = [script, "--help"], [sys.executable, "-c", "import typer"]
    yield "guard402 --help, over importing typer", versus(*helping), 2


def ledger(bench: Bench) -> Iterator[Row]:
    store = bench.store()
    subprocess.run(bench.command("guard", "/data", store), input=b"1\n", capture_output=True)
    _multiply(store)
    paid = take_turns(
        {"full": bench.buyer("guard", "/data", store), "empty": bench.buyer("guard", "/data")}
    )
    yield "paid call on 1,000,000 payments, over none", ratio(paid["full"], paid["empty"]), 1.2


def _multiply(store: Path) -> None:
    """Copies the store's one payment a million times over ten days, so a tenth is in the window."""
    when = f"{time.time()} - (1000000 - n) * 0.864"
    changed = {"id": "printf('pay_%024x', n)", "created_at": when, "expires_at": when}
    values = ", ".join(changed.get(name, name) for name in Purchase._fields)
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers"
            f" WHERE n < 1000000) INSERT INTO payments ({', '.join(Purchase._fields)})"
            f" SELECT {values} FROM numbers, payments"
        )
        connection.execute("DELETE FROM tallies")


def memory(bench: Bench) -> Iterator[Row]:
    buyer = bench.buyer("guard", "/data/{n}")
    early, late = call(buyer, 10_000)[1], call(buyer, 90_000)[1]
    yield "memory after 100,000 calls, over 10,000", late / early, 1.1
    small, large = (call(bench.buyer("guard", f"/megabytes/{n}"), 1)[1] for n in (10, 1000))
    yield "memory for a 1 GB download, over 10 MB", large / small, 1.1


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (cpu, start, ledger, memory)}
    for name in names or parts:
        with ExitStack() as stack:
            for what, value, target in parts[name](Bench(stack)):
                met = (
                    "" if target is None else f"{'within' if value <= target else 'OVER'} {target}"
                )
                print(f"{what:52} {value:5.2f}  {met}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
