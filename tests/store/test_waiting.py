"""A store that is busy holds up only the payments that must write to it."""

import asyncio
import contextvars
import gc
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest

from guard402 import PaymentRefused
from guard402.model import limits
from guard402.store import open_store
from guard402.testing import throwaway_guard
from tests.fixtures import on_both_stores
from tests.shop import URL


@contextmanager
def locked(store):
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def async_client(guard, shop):
    return guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(shop)))


@pytest.fixture
def committing(guard, shop):
    """An event that is set when a commit begins, on a store that has had one payment."""
    shop.client(guard).get(URL)
    database, event = guard._store.database, threading.Event()
    commit = database.commit
    database.commit = lambda *arguments: event.set() or commit(*arguments)
    return event


def test_reports_need_no_lock(guard, shop, store):
    shop.client(guard).get(URL)
    with locked(store):
        assert (len(guard.payments()), guard.holds(), guard.frozen) == (1, [], False)
        assert str(guard.budgets()[0].spent) == "0.01"


def test_waiting_payments_leave_the_loops_own_threads_free(guard, shop, store, committing):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        client = async_client(guard, shop)
        with locked(store):
            calls = [asyncio.create_task(client.get(f"{URL}?n={n}")) for n in range(5)]
            await asyncio.to_thread(committing.wait)
            assert not any(call.done() for call in calls)
        return await asyncio.gather(*calls)

    assert [response.text for response in asyncio.run(main())] == ["content"] * 5


def test_cancelled_payments_stop_waiting_and_write_nothing(
    guard, shop, store, committing, monkeypatch
):
    monkeypatch.setattr(limits, "STORE_WAIT_SECONDS", 3600)  # Only the cancellation can end them.

    async def main():
        client = async_client(guard, shop)
        with locked(store):
            calls = [asyncio.create_task(client.get(f"{URL}?n={n}")) for n in range(5)]
            await asyncio.to_thread(committing.wait)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
        return calls

    assert all(call.cancelled() for call in asyncio.run(main()))
    guard.close()
    assert len(guard.payments()) == len(shop.headers) == 1


def test_a_deadline_counts_the_time_in_the_queue(guard, shop, store, committing, monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_SECONDS", 0.3)
    database, seconds_left = guard._store.database, []
    commit = database.commit
    database.commit = lambda t, patience: (
        seconds_left.append(patience.seconds_left) or commit(t, patience)
    )

    async def main():
        client = async_client(guard, shop)
        calls = (client.get(URL) for _ in range(10))
        return await asyncio.gather(*calls, return_exceptions=True)

    with locked(store):
        outcomes = asyncio.run(main())
    assert {type(outcome) for outcome in outcomes} == {PaymentRefused}
    assert 0 in seconds_left  # Had each begun afresh, all would have had time left.


def test_context_variables_reach_every_callback(make_guard, shop):
    tenant, seen = contextvars.ContextVar("tenant"), {}

    def note(name):
        return lambda event: seen.setdefault(name, tenant.get(None)) is not None

    callbacks = {name: note(name) for name in ("approver", "on_alert", "on_payment")}
    guard = make_guard(approve_above="0.001", **callbacks)

    async def main():
        tenant.set("acme")
        await async_client(guard, shop).get(URL)

    asyncio.run(main())
    assert seen == dict.fromkeys(callbacks, "acme")


def descriptors():
    gc.collect()
    return len(os.listdir("/dev/fd"))  # noqa: PTH208


@on_both_stores
def test_a_closed_guard_leaves_no_descriptor(make_guard, shop):
    before, guard = descriptors(), make_guard()
    shop.client(guard).get(URL)
    guard.payments()
    assert descriptors() > before
    guard.close()
    assert descriptors() <= before


@on_both_stores
def test_a_closed_guard_leaves_no_thread(guard, shop):
    before = set(threading.enumerate())
    asyncio.run(async_client(guard, shop).get(URL))
    started = set(threading.enumerate()) - before
    guard.close()
    for thread in started:
        thread.join(10)
    assert started
    assert not any(thread.is_alive() for thread in started)


def test_closing_one_guard_leaves_anothers_purchase_in_flight(make_guard, shop):
    shop.answers = [httpx.Response(200, content=iter([b"slow"]))]
    streaming = make_guard()
    with shop.client(streaming).stream("GET", URL):
        streaming.close()
        with make_guard() as other:
            shop.client(other).get(URL)
    assert len(shop.nonces) == 2


IS_ALIVE = """
import sys
from guard402.store import open_store

print(open_store(sys.argv[1]).read(lambda ledger: ledger.is_alive(sys.argv[2])))
"""


def test_a_store_that_was_dropped_unclosed_takes_no_later_lease_with_it(store):
    """A process loses all its locks on a file when it closes any handle on it."""
    gc.disable()
    try:
        open_store(store).read(lambda ledger: ledger.is_alive("1"))
        lease = open_store(store).lease()
        lease.take()
    finally:
        gc.enable()
    gc.collect()
    command = [sys.executable, "-c", IS_ALIVE, store, lease.id]
    assert subprocess.check_output(command, text=True) == "True\n"
    lease.release()


def test_a_payment_whose_response_is_kept_is_not_listed_as_open(guard, shop, store):
    """Every payment looks through that list."""
    shop.answers = [httpx.Response(200, content=iter([b"content"]))]
    response = shop.client(guard).get(URL)
    listed = [attempt.key[0] for attempt in guard._ports.attempts.snapshot()]
    assert (response.text, listed.count(guard._store.location)) == ("content", 0)


def test_a_new_guard_does_not_use_a_store_that_was_deleted(make_guard, shop, home):
    shop.client(make_guard()).get(URL)
    for file in home.iterdir():
        file.unlink()
    assert make_guard().payments() == []


@pytest.mark.parametrize(("is_delivery", "syncs"), [(False, 2), (True, 1)])
def test_only_a_delivery_is_written_without_waiting_for_the_disk(shop, is_delivery, syncs):
    """SQLite's `synchronous` is 2 for FULL, and 1 for NORMAL."""

    def setting(name):
        return guard._store.database._writer.connection.execute(f"PRAGMA {name}").fetchone()[0]

    def answer(request):
        at_send.extend([setting("synchronous"), setting("fullfsync")])
        return httpx.Response(200 if is_delivery else 502)

    at_send, shop.answers = [], [httpx.Response(200), answer]
    with throwaway_guard() as guard:
        for _ in range(2):
            shop.client(guard).get(URL)
        assert (at_send, setting("synchronous")) == ([2, 1], syncs)
