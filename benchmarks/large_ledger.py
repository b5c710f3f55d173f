"""A made-up year of a busy fleet's payments and refusals, of any size.

Every size has the same span and the same names, so a month of 1,000,000 payments holds 100 times
the rows that a month of 10,000 does.
"""

import subprocess
import time
from contextlib import closing
from pathlib import Path

from benchmarks.bench import Bench, connect
from guard402.model.limits import DAY
from guard402.purchase.payment import Purchase
from guard402.store import open_store
from guard402.store.spend_totals import COUNT_INSERTED

SPAN_SECONDS = 365 * DAY
HOSTS, AGENTS, RUNS, TASKS = 200, 20, 50, 10
BUSIEST_HOST, RAREST_HOST = "seller0.example", f"seller{HOSTS - 1}.example"
_PAYMENTS_A_REFUSAL = 100


def _pick(count: int, salt: int) -> str:
    """SQL for a number under `count` that depends on `n`. The lowest come up most often."""
    even = f"((n * {salt}) % 1000003 * n % 999983 % 1000)"
    return f"({even} * {even} * {count} / 1000000)"


def large_ledger(bench: Bench, store: Path | str, payments: int) -> Path | str:
    """Fills an empty store with copies of one real payment. The last of them was made just now."""
    subprocess.run(bench.command("guard", "/data", store), input=b"1\n", capture_output=True)
    start = time.time() - SPAN_SECONDS
    when = f"{start} + n * {SPAN_SECONDS / payments}"
    host = f"'seller' || {_pick(HOSTS, 7919)} || '.example'"
    micros = f"1000 * (1 + {_pick(50, 104_729)})"
    columns = {
        **{"id": "id || n", "identity": "identity || n", "created_at": when, "expires_at": when},
        **{"host": host, "url": f"'https://' || {host} || '/data'"},
        **{"micros": micros, "amount": f"CAST({micros} AS TEXT)"},
        "agent": f"'agent' || {_pick(AGENTS, 15_013)}",
        "run": f"CASE WHEN n % 5 > 0 THEN 'run' || {_pick(RUNS, 27_449)} END",
        "task": f"CASE WHEN n % 3 > 0 THEN 'task' || {_pick(TASKS, 48_611)} END",
        "testnet": "CASE WHEN n % 53 = 0 THEN 1 ELSE 0 END",
        "state": "CASE n % 97 WHEN 0 THEN 'lapsed' WHEN 1 THEN 'exposed' ELSE 'settled' END",
        "confirmed": "CASE WHEN n % 97 = 1 THEN 0 ELSE 1 END",
        "delivered": "CASE WHEN n % 97 < 3 THEN 0 ELSE 1 END",
    }
    values = ", ".join(columns.get(name, name) for name in Purchase._fields)
    with closing(connect(store)) as database:
        database.execute(
            f"{_numbers(payments)} INSERT INTO payments ({', '.join(Purchase._fields)})"
            f" SELECT {values} FROM numbers, payments"
        )
        database.execute(COUNT_INSERTED.replace("?", "1"))
        database.execute("DELETE FROM tallies")
        database.execute(
            f"{_numbers(AGENTS)} INSERT INTO agents (name, limits)"
            """ SELECT 'agent' || (n - 1), '{"per_day": "100"}' FROM numbers"""
        )
        database.commit()
        if isinstance(store, str):
            database.execute("ANALYZE")  # PostgreSQL would soon do so by itself.
            database.commit()
    _refuse(store, start, payments // _PAYMENTS_A_REFUSAL)
    return store


def _numbers(count: int) -> str:
    return (
        "WITH RECURSIVE numbers (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1"
        f" FROM numbers WHERE n < {count})"
    )


def _refuse(location: Path | str, start: float, count: int) -> None:
    def refuse(ledger):
        ledger.need_not_sync()
        reason = ("budget", "price-cap", "price-rise")[n % 3]
        ledger.refusals.count(reason, f"seller{n % 7}.example", f"agent{n % 4}", 20_000)

    with closing(open_store(location, lambda: start + n * SPAN_SECONDS / count)) as store:
        for n in range(1, count + 1):  # noqa: B007 (The clock and `refuse` read it.)
            store.write(refuse)
