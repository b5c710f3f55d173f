"""A clock that is set back frees no budget, and buys nothing twice."""

import httpx
import pytest

from tests.shop import URL

pytestmark = pytest.mark.parametrize("seconds", [30, 3600, 400 * 86_400])


def test_it_frees_no_budget(make_guard, shop, clock, seconds):
    guard = make_guard(per_day="0.02", per_hour="0.02")
    shop.client(guard).get(URL)
    clock.advance(-seconds)
    shop.client(guard).get(URL)
    assert shop.refusal(guard).code == "budget"


def test_a_retry_is_still_the_same_purchase(guard, shop, clock, seconds):
    shop.answers = [httpx.Response(502)]
    shop.client(guard).get(URL)
    clock.advance(-seconds)
    assert shop.client(guard).get(URL).text == "content"
    assert shop.nonces == {guard.payments()[0].nonce}


def test_the_rate_limit_lasts_a_minute_and_not_until_the_clock_catches_up(
    make_guard, shop, clock, seconds
):
    guard = make_guard(payments_per_minute=1)
    shop.client(guard).get(URL)
    clock.advance(-seconds + 120)
    assert shop.client(guard).get(URL).text == "content"
    assert shop.refusal(guard).code == "rate-limit"
