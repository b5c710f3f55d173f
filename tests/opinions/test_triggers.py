import sqlite3
from contextlib import closing

from guard402 import payment_of
from guard402.model import limits
from guard402.model.request import describe_request
from guard402.opinions.triggers import TriggerQueries
from guard402.purchase.payment import Purchase
from guard402.store.sql import Transaction
from tests.fixtures import on_both_stores
from tests.shop import URL, option


def last_id(guard, url):
    request = describe_request("GET", url)
    return guard._store.read(lambda led: TriggerQueries(led.transaction).last_purchase_id(request))


@on_both_stores
def test_the_last_purchase_is_the_last_made_whatever_its_query_or_expiry(guard, shop):
    client = shop.client(guard)
    shop.sell(option(maxTimeoutSeconds=600))
    client.get(URL)
    shop.sell(option(maxTimeoutSeconds=30))
    last = payment_of(client.get(f"{URL}?page=2"))
    client.get(f"{URL}/deeper")
    assert (last_id(guard, URL), last_id(guard, f"{URL}/new")) == (last.id, None)


def test_a_purchase_older_than_every_kept_quote_is_found(guard, shop, clock, monkeypatch):
    monkeypatch.setattr(limits, "QUOTES_PER_ENDPOINT", 2)
    paid = payment_of(shop.client(guard).get(URL))
    clock.advance(86_400)
    for amount in (2_000_000, 3_000_000):
        shop.sell(option(amount))
        shop.refusal(guard)
    assert last_id(guard, URL) == paid.id


def test_older_payments_add_no_work_for_an_unpaid_endpoint(guard, shop, clock, store):
    shop.client(guard).get(URL)
    clock.advance(86_400)
    shop.sell(option(2_000_000))
    shop.refusal(guard, f"{URL}/refused")
    columns = ", ".join(name for name in Purchase._fields if name != "id")
    double = f"INSERT INTO payments (id, {columns}) SELECT hex(randomblob(9)), {columns}"

    def steps(database):
        count, transaction = [], Transaction(lambda *query: database.execute(*query).fetchall(), 0)
        database.set_progress_handler(lambda: count.append(1), 1)
        for url in (f"{URL}/refused", f"{URL}/new"):
            request = describe_request("GET", url)
            assert TriggerQueries(transaction).last_purchase_id(request) is None
        return len(count)

    with closing(sqlite3.connect(store)) as database:
        few = steps(database)
        for _ in range(10):
            database.execute(f"{double} FROM payments")
        assert steps(database) < 2 * few
