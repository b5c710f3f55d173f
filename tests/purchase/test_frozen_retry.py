"""A freeze may come while a retry waits, after it has taken over its purchase."""

import httpx

from tests.shop import URL, option


def test_it_gives_the_purchase_back_and_names_it(make_guard, shop, clock):
    guard = make_guard(approver=lambda decision: (guard.freeze(), True)[1])
    shop.answers = [httpx.Response(502)]
    shop.client(guard).get(URL)
    [first] = guard.payments()
    clock.advance(800)
    shop.sell(option(50_000))
    refused = shop.refusal(guard)
    assert (refused.code, first.id in str(refused)) == ("frozen", True)

    guard.unfreeze()
    clock.advance(200)  # The window of 15 minutes began when the first attempt ended.
    assert (shop.client(guard).get(URL).status_code, len(shop.nonces)) == (200, 2)
