"""`undelivered_per_host` stops a seller that fails, and no other."""

import httpx
import pytest

from tests.fixtures import on_both_stores
from tests.purchase.retries import DAY, call, lost, rejected, working
from tests.shop import SEPOLIA, URL, challenge, option, paywall, receipt

FULL = "undelivered-cap"


@pytest.fixture
def guard(make_guard):
    return make_guard(undelivered_per_host="0.01")


def cut_short(request):
    def chunks():
        yield b"half"
        raise httpx.ReadError("reset")

    return httpx.Response(200, content=chunks())


def attempt(shop, guard, answer):
    shop.answers = [answer]
    try:
        call(shop, guard, f"{URL}?first")
    except (httpx.HTTPError, KeyboardInterrupt):
        assert not shop.answers


@on_both_stores
def test_a_failing_seller_takes_no_more_than_the_cap(make_guard, shop, clock):
    guard = make_guard(undelivered_per_host="0.025")
    shop.answers = [lost(), lost()]
    assert [call(shop, guard, f"{URL}/{n}") for n in range(3)] == [502, 502, FULL]
    assert call(shop, guard, "https://other.test/") == 200
    clock.advance(DAY - 60)
    assert call(shop, guard) == FULL
    clock.advance(60 + 301)  # A payment's day begins when its signature expires.
    assert call(shop, guard) == 200


@on_both_stores
def test_a_retry_is_let_through_and_its_delivery_frees_the_cap(guard, shop, clock):
    shop.answers = [lost(), lost()]
    assert [call(shop, guard), call(shop, guard), call(shop, guard, f"{URL}?b")] == [502, 502, FULL]
    clock.advance(400)  # It has to be signed again.
    assert [call(shop, guard), call(shop, guard, f"{URL}?b")] == [200, 200]


@pytest.mark.parametrize(
    "answer",
    [lost(), rejected(), httpx.Response(500, headers=receipt()), httpx.ReadTimeout(""), cut_short],
    ids=["502", "402", "settled 500", "timeout", "cut short"],
)
def test_these_count(guard, shop, answer):
    attempt(shop, guard, answer)
    assert call(shop, guard) == FULL


@pytest.mark.parametrize(
    "answer",
    [
        httpx.Response(200),
        working(),
        KeyboardInterrupt(),
        paywall(challenge(error="insufficient_funds")),
    ],
    ids=["content", "202", "the caller's interrupt", "our short wallet"],
)
def test_these_do_not(guard, shop, answer):
    attempt(shop, guard, answer)
    assert call(shop, guard) == 200


def test_calls_in_flight_do_not_count(guard, shop):
    client = shop.client(guard)
    shop.answers = [httpx.Response(200, content=iter([b"content"])) for _ in range(2)]
    with client.stream("GET", f"{URL}?a"), client.stream("GET", f"{URL}?b"):
        assert call(shop, guard) == 200


def test_the_callers_own_hook_is_not_the_sellers_failure(guard, shop):
    shop.answers = [httpx.Response(200, content=iter([b"content"]))]
    with pytest.raises(ZeroDivisionError):
        shop.client(guard, event_hooks={"response": [lambda _: 1 / 0]}).get(f"{URL}?a")
    assert (len(guard.payments(undelivered=True)), call(shop, guard)) == (1, 200)


def test_a_price_over_the_cap_is_paid_while_nothing_has_failed(guard, shop):
    shop.sell(option(500_000))
    assert [call(shop, guard) for _ in range(2)] == [200, 200]


def test_testnet_failures_count_apart(guard, shop):
    shop.sell(option(**SEPOLIA))
    attempt(shop, guard, lost())
    shop.sell(option())
    assert call(shop, guard, f"{URL}/real") == 200


def test_a_dearer_retry_needs_room_for_the_difference(guard, shop):
    attempt(shop, guard, lost())
    shop.sell(option(10_050))
    assert call(shop, guard, f"{URL}?first") == FULL
