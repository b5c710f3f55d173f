"""A budget refusal reads running totals, so it costs the same however full the window is."""

import sqlite3
from contextlib import closing

from guard402.purchase.payment import Purchase
from tests.shop import URL


def test_a_refusal_does_not_scan_the_window(make_guard, shop, store, clock, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def steps_to_refuse():
        shop.refusal(guard)  # The first may have to make its totals.
        steps.clear()
        assert shop.refusal(guard).code == "budget"
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    guard = make_guard(per_day="0.01")
    shop.client(guard).get(URL)
    clock.advance(3600)  # A refusal does look at unexpired payments, for any dated in the future.
    few = steps_to_refuse()
    columns = ", ".join(name for name in Purchase._fields if name != "id")
    double = f"INSERT INTO payments (id, {columns}) SELECT hex(randomblob(9)), {columns}"
    with closing(connect(store)) as database, database:
        for _ in range(10):
            database.execute(f"{double} FROM payments")
        database.execute("DELETE FROM tallies")
    assert 0 < steps_to_refuse() < 2 * few
