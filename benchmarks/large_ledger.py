"""A made-up year of a busy fleet's payments, quotes and refusals, of any size.

Every size has the same span and the same names, so a month of 1,000,000 payments holds 100 times
the rows that a month of 10,000 does.
"""

import subprocess
import time
from contextlib import closing
from pathlib import Path

from benchmarks.bench import Bench, connect
from benchmarks.buyer import KEY
from guard402 import AlertSinks, EvmSigner, Guard, Policy
from guard402.model.limits import DAY
from guard402.policy.budgets import Scope
from guard402.purchase.payment import Purchase
from guard402.store import open_store
from guard402.store.spend_totals import COUNT_INSERTED
from guard402.store.sql import key_of
from tests.console.visitors import hold_a_rise

SPAN_SECONDS = 365 * DAY
HOSTS, AGENTS, RUNS, TASKS = 200, 20, 50, 10
BUSIEST_HOST, RAREST_HOST = "seller0.example", f"seller{HOSTS - 1}.example"
POLICY = Policy(per_day=10_000, per_month=100_000, per_host=1000)
_PAYMENTS_A_REFUSAL = _PAYMENTS_A_QUOTE = 100
_HOLDS = 20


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
            """ SELECT 'agent' || (n - 1), '{"per_day": "100", "per_month": "1000"}'"""
            " FROM numbers"
        )
        database.commit()
    _refuse(store, start, payments // _PAYMENTS_A_REFUSAL)
    _quote(store, start, payments // _PAYMENTS_A_QUOTE)
    if isinstance(store, str):
        with closing(connect(store)) as database:
            database.autocommit = True
            database.execute("VACUUM ANALYZE")  # PostgreSQL would soon do so by itself.
    _hold_and_tally(store)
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


def _quote(location: Path | str, start: float, count: int) -> None:
    """Each quote is for a new path, as at a seller whose paths hold ids."""

    def quote(ledger):
        for n in range(count):
            host, seen = f"seller{n % HOSTS * (n % 2)}.example", start + n * SPAN_SECONDS / count
            url = f"https://{host}/data/{n}"
            ledger.transaction.change(
                "INSERT INTO quotes (endpoint, url, host, first_seen, last_seen, method,"
                " fingerprint, digest, refusal, sightings, capture) SELECT ?, ?, ?, ?, ?, method,"
                " fingerprint, digest, refusal, sightings, capture FROM quotes WHERE seq = 1",
                *(key_of(f"GET {url}"), url, host, seen, seen),
            )

    with closing(open_store(location)) as store:
        store.write(quote)


def _hold_and_tally(location: Path | str) -> None:
    """Leaves some holds, and the running totals that the fleet's payers would have kept."""
    scopes = [Scope("host", f"seller{n}.example", DAY, False) for n in range(HOSTS)]
    for days in (1, 30):
        scopes += [Scope("agent", f"agent{n}", days * DAY, False) for n in range(AGENTS)]
    with Guard(
        [EvmSigner.from_key(KEY)], POLICY, store=location, alerts=AlertSinks(log=False)
    ) as guard:
        for n in range(_HOLDS):
            hold_a_rise(guard, f"https://dearer{n}.example/data")
        for scope in scopes:
            guard._store.write(lambda ledger, scope=scope: ledger.tallies.refresh(scope))
