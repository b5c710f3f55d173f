"""Reports on a large ledger: `python -m benchmarks.spend [sqlite] [postgres]`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Row, call, report, seconds_to_pay
from benchmarks.large_ledger import BUSIEST_HOST, POLICY, RAREST_HOST, large_ledger
from guard402 import Guard
from guard402.serving.console.views import render_view
from tests.rig.postgres import Postgres, postgres_server

SMALL, LARGE = 10_000, 1_000_000
# Its midnight is on a half hour, so no day lines up with the store's days.
TIME_ZONE = "Asia/Kolkata"
MONTH = {"since": "last month", "until": "last month"}
TURNS, PAYMENTS = 15, 1000
_GROUPINGS = ("day", "month", "host", "agent", "run", "task")
_CONSOLE = {
    "Held": ("held", {}),
    "Spend": ("spend", {}),
    "Spend, 12 months": ("spend", {"period": "12mo"}),
    "Sellers": ("sellers", {}),
    "one seller": ("seller", {"host": BUSIEST_HOST}),
    "Agents": ("agents", {}),
}

# Each is timed on both ledgers.
VIEWS: dict[str, Callable[[Guard], object]] = {
    **{f"a month by {by}": lambda guard, by=by: guard.spend(by, **MONTH) for by in _GROUPINGS},
    "30d by host": lambda guard: guard.spend("host", since="30d"),
    "a month by day, of one host": lambda guard: guard.spend(host=BUSIEST_HOST, **MONTH),
    "a month by day, of one agent": lambda guard: guard.spend(agent="agent0", **MONTH),
    "a month's refusals": lambda guard: guard._books.refused(guard._books.select(**MONTH)),
    "the latest 20 payments": lambda guard: guard.payments(limit=20),
    "the latest 20 undelivered": lambda guard: guard.payments(undelivered=True, limit=20),
    "the latest 20 of a rare host": lambda guard: guard.payments(host=RAREST_HOST, limit=20),
    **{
        f"the console: {what}": lambda guard, view=view: render_view(guard, *view)
        for what, view in _CONSOLE.items()
    },
}
# These read the month's payments one by one, so they have no target.
UNSUMMED: dict[str, Callable[[Guard], object]] = {
    "a month by host, of one agent": lambda guard: guard.spend("host", agent="agent0", **MONTH),
}
# Each is repeated without a pause in a process of its own, beside a payer.
_REPORTING = """
import sys
from benchmarks.spend import POLICY, VIEWS, Guard
guard = Guard(policy=POLICY, store=sys.argv[1])
print(flush=True)
while True:
    for view in VIEWS.values():
        view(guard)
"""
_REFUSING = """
import contextlib, logging, sys
from guard402 import EvmSigner, Guard, PaymentRefused, Policy
from tests.shop import URL, Shop
logging.disable()
guard = Guard([EvmSigner.from_key("42" * 32)], Policy(per_payment=0), store=sys.argv[1])
client = Shop().client(guard)  # The seller is in memory, so nothing holds the loop back.
print(flush=True)
while True:
    with contextlib.suppress(PaymentRefused):
        client.get(URL)
"""
_SPINNING = "print(flush=True)\nwhile True: pass"


def sqlite(bench: Bench) -> Iterator[Row]:
    yield from _measure(bench, "SQLite", bench.store(), bench.store(), time.process_time)


def postgres(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server:
        # A parallel worker would end before its CPU time is read.
        server.query("ALTER ROLE tester SET max_parallel_workers_per_gather = 0")
        small, large = (server.url(server.new_database()) for _ in range(2))
        yield from _measure(bench, "PostgreSQL", small, large, partial(_with_server, server))


def _with_server(server: Postgres) -> float:
    """The CPU seconds of this process, and of the server's processes that answer clients."""
    seconds, pid = time.process_time(), server.process.pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with suppress(OSError):  # It has ended.
            if "127.0.0.1" in Path(f"/proc/{child}/cmdline").read_text():
                seconds += int(Path(f"/proc/{child}/schedstat").read_text().split()[0]) / 1e9
    return seconds


def _measure(
    bench: Bench, name: str, small: Path | str, large: Path | str, cpu: Callable[[], float]
) -> Iterator[Row]:
    def seconds(view: Callable[[Guard], object], guard: Guard) -> float:
        first, second = cpu(), cpu()  # Reading the clock has a cost of its own.
        view(guard)
        return cpu() - second - (second - first)

    large_ledger(bench, small, SMALL)
    large_ledger(bench, large, LARGE)
    with Guard(policy=POLICY, store=small) as few, Guard(policy=POLICY, store=large) as many:
        counts = [guard.spend("month", **MONTH).totals.payments for guard in (few, many)]
        yield f"{name}: a month's payments, over those of 10,000", counts[1] / counts[0], None
        for what, view in (VIEWS | UNSUMMED).items():
            turns = [[seconds(view, guard) for guard in (few, many)] for _ in range(TURNS)]
            little, much = map(statistics.median, zip(*turns, strict=True))
            most = 10 if what in VIEWS else None
            yield f"  {what} ({much * 1000:.1f} ms), over 10,000", much / little, most
    yield from _beside_a_payer(bench, large)


def _beside_a_payer(bench: Bench, store: Path | str) -> Iterator[Row]:
    """The yardstick is a process that only takes a core, as any busy neighbour does."""
    buyer = bench.buyer("guard", "/data", store)
    call(buyer, 10)
    loads = {"reports": _REPORTING, "a loop of refusals": _REFUSING, "spin": _SPINNING}
    times: dict[str, list[float]] = {load: [] for load in loads}
    for _ in range(5):
        for load, script in loads.items():
            command = [sys.executable, "-c", script, str(store)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
                try:
                    other.stdout.readline()
                    times[load] += [seconds_to_pay(buyer) for _ in range(PAYMENTS // 5)]
                    assert other.poll() is None
                finally:
                    other.kill()
    usual = statistics.quantiles(times.pop("spin"), n=100)
    for load, seconds in times.items():
        beside = statistics.quantiles(seconds, n=100)
        yield f"  a payment beside {load}: median, over usual", beside[49] / usual[49], 1.5
        yield "    99th percentile, over the usual one", beside[98] / usual[98], 2


if __name__ == "__main__":
    os.environ["TZ"] = TIME_ZONE
    time.tzset()
    report(sqlite, postgres)
