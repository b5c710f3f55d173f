"""The record of what the guard stopped."""

import sqlite3
import threading
from contextlib import closing
from decimal import Decimal

import httpx
import pytest

from guard402 import StoreError
from guard402.model import limits
from guard402.store import open_store
from tests.fixtures import on_both_stores
from tests.shop import SEPOLIA, URL, Shop, option


def stopped(guard, since=None, until=None, host=None, agent=None, by=None):
    rows = guard._books.refused(guard._books.select(since, until, host, agent), by).rows
    return {(row.reason, row.host, row.agent): (row.times, str(row.asked)) for row in rows}


@pytest.fixture
def clock(clock):
    """Starts on a quarter of an hour, so that a test stays within one."""
    clock.advance(901 - clock() % 900)
    return clock


@on_both_stores
def test_refusals_are_counted_with_what_was_asked(make_guard, clock):
    guard = make_guard(per_day="0.05", deny_hosts=["bad.test"], approve_above="0.02")
    for _ in range(3):
        Shop(option(2_500_000)).refusal(guard.agent("ann"))
    clock.advance(2 * 3600)
    Shop(option(1, **SEPOLIA), option(40_000), option(30_000)).refusal(guard, "https://bad.test/")
    Shop(option(30_000)).refusal(guard, f"{URL}/held")
    Shop(option(3_000_000, **SEPOLIA)).refusal(guard, f"{URL}/testnet")
    recent = {
        ("host-denied", "bad.test", None): (1, "0.03"),
        ("approve-above", "shop.test", None): (1, "0.03"),
        ("price-cap", "shop.test", None): (1, "0.00"),
    }
    anns = {("price-cap", "shop.test", "ann"): (3, "7.50")}
    assert stopped(guard) == anns | recent
    assert stopped(guard, since="1h") == recent
    assert stopped(guard, until="1h") == stopped(guard, agent="ann") == anns
    assert list(stopped(guard, host="https://BAD.test/x")) == [("host-denied", "bad.test", None)]
    assert stopped(guard, by="reason")["price-cap", None, None] == (4, "7.50")
    assert guard._books.refused(guard._books.select()).totals.testnet_asked == 3


def test_an_unreadable_challenge_counts_and_a_check_or_a_payment_does_not(guard, shop):
    dear = Shop(option(5_000_000))
    assert guard.check(httpx.Client(transport=httpx.MockTransport(dear)).get(URL)).code
    shop.client(guard).get(f"{URL}/cheap")
    assert stopped(guard) == {}
    shop.ask = lambda request: httpx.Response(402, headers={"payment-required": "!"})
    code = shop.refusal(guard).code
    assert stopped(guard) == {(code, "shop.test", None): (1, "0.00")}


@on_both_stores
def test_an_absurd_price_breaks_no_sum(guard):
    for _ in range(2):
        Shop(option(2**200)).refusal(guard)
    assert stopped(guard) == {("price-cap", "shop.test", None): (2, f"{limits.MAX_DOLLARS}.00")}


def test_a_refusal_is_one_unsynced_write_with_no_query(make_guard, shop, store, monkeypatch):
    guard = make_guard(deny_hosts=["shop.test"])
    database, durable = guard._store.database, []
    commit = database.commit

    def noting(transaction, patience):
        if threading.current_thread() is threading.main_thread():  # Alerts have their own.
            durable.append(transaction.is_durable)
        return commit(transaction, patience)

    monkeypatch.setattr(database, "commit", noting)
    for n in range(5):
        shop.refusal(guard, f"{URL}/{n}?key=hunter2")
    assert durable == [False] * 5
    with closing(sqlite3.connect(store)) as file:  # Nothing waits in memory for the guard to close.
        [row] = file.execute("SELECT times, * FROM refusals")
    assert row[0] == 5 and "hunter2" not in str(row)


def test_a_refusal_is_raised_though_it_cannot_be_recorded(make_guard, shop, monkeypatch):
    def fail(*arguments):
        raise StoreError("store_unavailable", "the disk is full")

    guard = make_guard(deny_hosts=["shop.test"])
    monkeypatch.setattr(guard._store.database, "commit", fail)
    assert shop.refusal(guard).code == "host-denied"
    shop.ask = lambda request: httpx.Response(402, headers={"payment-required": "!"})
    assert shop.refusal(guard).code != "store-unavailable"


@pytest.mark.slow
@on_both_stores
def test_a_loop_stays_bounded_and_pushes_out_nothing_else(guard, store, clock, monkeypatch):
    def refuse(*refusals):
        handle.write(lambda ledger: [ledger.refusals.count(*each, 10_000) for each in refusals])

    monkeypatch.setattr(limits, "REFUSAL_ROWS_A_QUARTER", 10)
    monkeypatch.setattr(limits, "REFUSAL_ROWS_A_REASON", 40)
    handle = open_store(store, clock)
    refuse(("price-rise", "rare.test", "bob"), ("budget", "early.test", "bob"))
    refuse(*[("budget", f"{n}.test", "crawler") for n in range(300)])
    refuse(*[("budget", "0.test", f"user{n}") for n in range(300)])
    refuse(*[("budget", f"{n}.example", f"guest{n}") for n in range(300)])
    refuse(("frozen", "late.test", None), ("budget", "early.test", "bob"))

    record = stopped(guard)
    assert len(record) == 10 + 3 + 2
    assert record["budget", "early.test", "bob"] == (2, "0.02")
    assert record["budget", "(others)", "crawler"] == (291, "2.91")
    assert record["budget", "0.test", "(others)"] == (300, "3.00")
    assert record["budget", "(others)", "(others)"] == (300, "3.00")
    assert sum(Decimal(asked) for _, asked in record.values()) == Decimal("9.04")

    for _ in range(8):
        clock.advance(900)
        refuse(*[("budget", f"{n}.test", "crawler") for n in range(20)])
    rows = handle.read(lambda ledger: ledger.transaction.query("SELECT 1 FROM refusals", []))
    assert len(rows) == 40 + 2
    assert {("price-rise", "rare.test", "bob"), ("frozen", "late.test", None)} < set(stopped(guard))
