"""An outcome that the store cannot take is kept, and written when the store is back."""

import sqlite3
import time
from contextlib import closing

import httpx
import pytest

from guard402.model import limits
from tests.fixtures import on_both_stores
from tests.purchase.retries import call

pytestmark = [on_both_stores, pytest.mark.slow]


@pytest.fixture
def outage(store, request):
    """Gives (begin, end): a write lock that someone else holds, or a server that crashes."""
    if store.startswith("postgres"):
        server = request.getfixturevalue("postgres")
        yield server.crash, server.start
        if server.process.poll() is not None:
            server.start()
        return
    request.getfixturevalue("home").mkdir(exist_ok=True)
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        yield lambda: other.execute("BEGIN IMMEDIATE"), other.rollback


def answer_during(outage, shop, guard, status):
    begin, end = outage

    def answer(request):
        patch.setattr(limits, "STORE_WAIT_SECONDS", 0.2)
        begin()
        return httpx.Response(status)

    shop.answers = [answer]
    with pytest.MonkeyPatch.context() as patch:
        assert call(shop, guard) == status
    end()


@pytest.mark.parametrize(("status", "purchases"), [(200, 2), (502, 1), (202, 1)])
def test_the_next_equal_request_goes_by_it(outage, guard, shop, alerts, status, purchases):
    answer_during(outage, shop, guard, status)
    assert "outcome-unrecorded" in [alert.code for alert in alerts]
    assert (call(shop, guard), len(shop.nonces)) == (200, purchases)
    assert guard.payments(undelivered=True) == []


def test_it_is_written_with_no_further_call(outage, make_guard, shop):
    answer_during(outage, shop, make_guard(), 200)
    reader, deadline = make_guard(), time.monotonic() + 30
    while not reader.payments()[0].delivered:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_closing_the_guard_writes_it(outage, make_guard, shop):
    with make_guard() as guard:
        answer_during(outage, shop, guard, 200)
    assert make_guard().payments()[0].delivered
