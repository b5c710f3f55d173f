"""Refusals and an agent's reports cost the same however many other payments are stored."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from guard402.facade.roster import list_agents
from guard402.purchase.payment import Purchase
from tests.reports.ledgers import book, purchase
from tests.shop import SEPOLIA, URL, Shop, option


@pytest.fixture
def steps(monkeypatch):
    """Gains an item for each instruction that SQLite runs."""
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    return steps


def multiply_payments(store):
    columns = ", ".join(name for name in Purchase._fields if name != "id")
    double = f"INSERT INTO payments (id, {columns}) SELECT hex(randomblob(9)), {columns}"
    with closing(sqlite3.connect(store)) as database, database:
        for _ in range(10):
            database.execute(f"{double} FROM payments")
        database.execute("DELETE FROM tallies")


def test_a_refusal_does_not_scan_the_window(make_guard, shop, store, clock, steps):
    def steps_to_refuse():
        shop.refusal(guard)  # The first may have to make its totals.
        steps.clear()
        assert shop.refusal(guard).code == "budget"
        return len(steps)

    guard = make_guard(per_day="0.01")
    shop.client(guard).get(URL)
    clock.advance(3600)  # A refusal does look at unexpired payments, for any dated in the future.
    few = steps_to_refuse()
    multiply_payments(store)
    assert 0 < steps_to_refuse() < 2 * few


@pytest.mark.parametrize(
    "report",
    [
        list_agents,
        lambda guard: guard.payments(agent="ann", limit=1),
        lambda guard: guard.payments(agent="ann", run="job"),
    ],
    ids=["all agents", "its latest payment", "one of its runs"],
)
def test_a_report_does_not_scan_an_agents_past(make_guard, shop, store, clock, steps, report):
    def steps_to_report():
        steps.clear()
        report(guard)
        return len(steps)

    guard = make_guard()
    shop.client(guard.agent("ann")).get(URL)
    clock.advance(2 * 86_400)
    few = steps_to_report()
    multiply_payments(store)
    assert 0 < steps_to_report() < 2 * few


def steps_for_budgets(guard, steps):
    steps.clear()
    guard.budgets()
    return len(steps)


def test_budgets_do_not_scan_real_payments_for_testnet_ones(make_guard, shop, clock, steps):
    guard = make_guard(per_month="100")
    Shop(option(**SEPOLIA)).client(guard).get(f"{URL}/trial")
    clock.advance(40 * 86_400)
    shop.client(guard).get(URL)
    few = steps_for_budgets(guard, steps)
    book(guard, *[purchase(clock() - days * 86_400) for days in range(2, 39)])
    assert 0 < steps_for_budgets(guard, steps) < 1.2 * few


def test_budgets_do_not_scan_from_a_total_that_nobody_keeps(make_guard, shop, clock, steps):
    shop.client(make_guard()).get(URL)
    clock.advance(40 * 86_400)
    uncapped = make_guard(per_day=None)
    few = steps_for_budgets(uncapped, steps)
    book(uncapped, *[purchase(clock() - days * 86_400) for days in range(2, 39)])
    assert 0 < steps_for_budgets(uncapped, steps) < 1.2 * few


def test_budgets_read_the_day_once_for_all_hosts(make_guard, clock, steps):
    guard, counts = make_guard(per_host="1"), []
    for batch in "ab":
        book(guard, *[purchase(clock() - 3600, host=f"{batch}{n}.test") for n in range(40)])
        counts.append(steps_for_budgets(guard, steps))
    assert counts[1] < 2.2 * counts[0]


@pytest.mark.slow
def test_a_months_report_and_the_latest_payments_do_not_scan_the_month(guard, steps):
    def steps_of_each():
        counts = []
        for report in reports:
            steps.clear()
            report()
            counts.append(len(steps))
        return counts

    month = {"since": "2026-10-31T18:37Z", "until": "2026-11-30T18:37Z"}
    reports = [
        partial(guard.spend, by, **month) for by in ("day", "month", "host", "agent", "run", "task")
    ]
    reports += [partial(guard.spend, **month, **f) for f in ({"host": "a.test"}, {"agent": "ann"})]
    filters = ({}, {"undelivered": True}, {"host": "rare.test"})
    reports += [partial(guard.payments, limit=1, **f) for f in filters]
    noon = datetime(2026, 11, 10, 12, tzinfo=UTC).timestamp()
    usual = partial(purchase, noon, host="a.test", agent="ann", run="job", task="search")
    book(guard, *[purchase(noon, host="rare.test", delivered=False) for _ in "12"], usual())
    guard.spend()
    few = steps_of_each()
    book(guard, *[usual() for _ in range(500)])
    assert [after < 2 * before for before, after in zip(few, steps_of_each(), strict=True)] == [
        True
    ] * len(reports)
