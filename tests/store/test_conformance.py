"""What every store must do."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from guard402.model.errors import StoreError
from guard402.purchase.ledger import StalePlan
from guard402.store import is_postgres, open_store
from tests.fixtures import on_both_stores

pytestmark = on_both_stores


@pytest.fixture
def opened(store, clock):
    """opened(): one more handle on the same store, as another process would have."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(open_store(store, clock)))


def budget(ledger):
    return ledger.controls.run_budget("job")


def set_budget(micros):
    return lambda ledger: ledger.controls.set_run_budget("job", micros)


def test_a_write_is_seen_by_every_handle(opened):
    opened().write(set_budget(5))
    assert opened().read(budget) == 5


def test_a_write_that_raises_changes_nothing(opened):
    def work(ledger):
        set_budget(5)(ledger)
        raise LookupError

    store = opened()
    with pytest.raises(LookupError):
        store.write(work)
    assert store.write(budget) is None


def test_writers_that_require_what_they_read_lose_no_update(opened):
    def add_one(ledger):
        before = budget(ledger)
        ledger.controls.require_run_budget("job", before)
        set_budget((before or 0) + 1)(ledger)

    shared = opened()
    with ThreadPoolExecutor(4) as pool:
        stores = [shared, shared, opened(), opened()] * 10
        list(pool.map(lambda store: store.write(add_one), stores))
    assert shared.read(budget) == 40


def test_a_condition_that_fails_undoes_the_changes_before_it(opened):
    def work(ledger):
        ledger.controls.set_frozen(True)
        ledger.controls.require_run_budget("job", 5)

    store = opened()
    with pytest.raises(StalePlan):
        store.write(work, once=True)
    assert not store.read(lambda ledger: ledger.controls.frozen())


@pytest.mark.parametrize("text", ["it's", "\\'; DROP TABLE runs; --", "$$ %s ? %", '{"é",}'])
def test_text_stays_text(opened, text):
    store = opened()
    store.write(lambda ledger: ledger.controls.set_run_budget(text, 5))
    assert store.write(lambda ledger: ledger.controls.run_budget(text)) == 5


def test_a_read_is_a_snapshot_that_no_writer_waits_for(opened):
    store = opened()
    store.write(set_budget(1))

    def read_around_a_write(ledger):
        before = budget(ledger)
        writer = threading.Thread(target=store.write, args=[set_budget(2)])
        writer.start()
        writer.join()
        return before, budget(ledger)

    assert (store.read(read_around_a_write), store.read(budget)) == ((1, 1), 2)


def test_a_read_waits_for_no_writer(opened):
    store = opened()
    store.write(set_budget(1))
    seen = store.write(lambda ledger: set_budget(2)(ledger) or opened().read(budget))
    assert seen == 1


def test_a_read_cannot_write(opened):
    store = opened()
    with pytest.raises(AssertionError):
        store.read(set_budget(5))
    assert store.read(budget) is None


def test_an_open_handle_writes_nothing_once_a_newer_release_has_upgraded(opened, store):
    running = opened()
    running.write(set_budget(1))
    if is_postgres(store):
        with psycopg.connect(store) as connection:
            connection.execute("UPDATE guard402.format SET version = 999")
    else:
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("PRAGMA user_version = 999")
    with pytest.raises(StoreError) as error:
        running.write(set_budget(2))
    assert error.value.code == "store_too_new"


def test_a_lease_is_alive_from_when_it_is_taken_until_it_is_released(opened):
    store = opened()
    lease = store.lease()

    def is_alive():
        return store.write(lambda ledger: ledger.is_alive(lease.id))

    store.write(lambda ledger: lease.take())
    assert is_alive()
    assert opened().write(lambda ledger: ledger.is_alive(lease.id))
    lease.release()
    assert not is_alive()


def test_the_clock_that_it_was_given_tells_the_time(opened, clock):
    store = opened()
    before = store.read(lambda ledger: ledger.now)
    clock.advance(86_400)
    assert store.write(lambda ledger: ledger.now) >= before + 86_400


def test_a_closed_store_opens_again(opened):
    store = opened()
    store.write(set_budget(5))
    store.read(budget)
    store.close()
    assert (store.read(budget), store.write(budget)) == (5, 5)
