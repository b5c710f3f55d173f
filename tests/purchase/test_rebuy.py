"""What follows when the seller rejects a payment that is sent again."""

import httpx
import pytest

from guard402 import PaymentFailed, PaymentRefused
from tests.fixtures import on_both_stores
from tests.opinions import standins
from tests.purchase.retries import WINDOW, call, lost, rejected
from tests.shop import URL, challenge, paywall

services = standins.services

NO_CONTENT = "paid_not_delivered"


def lose_everything(shop):
    """The seller cashes each new nonce and loses the answer, and rejects a nonce it has seen."""

    def answer(request):
        *earlier, latest = (authorization["nonce"] for authorization in shop.authorizations)
        return rejected() if latest in earlier else lost()

    shop.answers = [answer] * 50


@on_both_stores
@pytest.mark.parametrize(("status", "purchases"), [(402, 2), (409, 2), (503, 1)])
def test_a_rejection_does_not_extend_the_window(guard, shop, clock, status, purchases):
    shop.answers = [lost(), rejected(status)]
    for _ in range(2):
        call(shop, guard)
        clock.advance(WINDOW * 0.6)
    assert (call(shop, guard), len(shop.nonces)) == (200, purchases)


def test_it_is_off_by_default_and_the_error_names_it(guard, shop):
    lose_everything(shop)
    call(shop, guard)
    with pytest.raises(PaymentFailed, match="rebuy"):
        shop.client(guard).get(URL)
    assert len(shop.nonces) == 1


@pytest.mark.parametrize("status", [402, 409])
def test_the_same_call_buys_again(connect, make_guard, shop, status):
    caller = connect(guard := make_guard(rebuy=1), shop)
    shop.answers = [lost(), rejected(status)]
    assert [caller.post(URL, content=caller.chunks(b"a")).status_code for _ in "12"] == [502, 200]
    assert [request.content for request in shop.paid_requests] == [b"a"] * 3
    assert [payment.delivered for payment in guard.payments()] == [False, True]
    assert guard.payments(undelivered=True) == guard.payments()[:1]


@on_both_stores
def test_a_request_buys_again_so_many_times_in_a_window(make_guard, shop, clock):
    lose_everything(shop)
    outcomes = [call(shop, make_guard(rebuy=2), json={"n": 1}) for _ in range(5)]
    assert (outcomes, len(shop.nonces)) == ([502, 502, 502, NO_CONTENT, NO_CONTENT], 3)

    guard = make_guard(rebuy=2)
    assert call(shop, guard, content=b'{ "n": 1 }') == NO_CONTENT
    assert [call(shop, guard, json={"n": 2}) for _ in range(2)] == [502, 502]
    clock.advance(WINDOW + 1)
    assert [call(shop, guard, json={"n": 1}) for _ in range(4)] == [502, 502, 502, NO_CONTENT]


def test_a_delivery_does_not_refill_the_allowance(make_guard, shop):
    guard = make_guard(rebuy=1)
    shop.answers = [lost(), rejected(), httpx.Response(200), lost(), rejected()]
    assert [call(shop, guard) for _ in range(4)] == [502, 200, 502, NO_CONTENT]


def test_one_call_buys_again_once_and_a_first_payment_never(make_guard, shop):
    guard = make_guard(rebuy=5)
    shop.answers = [rejected() for _ in range(9)]
    assert (call(shop, guard), len(shop.nonces)) == (NO_CONTENT, 1)
    assert (call(shop, guard), len(shop.nonces)) == (NO_CONTENT, 2)


@pytest.mark.parametrize(
    "answer",
    [httpx.Response(500), httpx.Response(429), paywall(challenge(error="insufficient_funds"))],
    ids=["500", "429", "a short wallet"],
)
def test_other_failures_buy_nothing(make_guard, shop, answer):
    guard = make_guard(rebuy=1)
    shop.answers = [lost(), answer]
    assert [call(shop, guard) for _ in range(3)][-1] == 200
    assert len(shop.nonces) == 1


@pytest.mark.parametrize(("overall", "own", "purchases"), [(0, 1, 2), (1, 0, 1), (1, None, 2)])
def test_a_hosts_own_setting_wins(make_guard, shop, overall, own, purchases):
    guard = make_guard(rebuy=overall, hosts={"shop.test": {"rebuy": own}})
    lose_everything(shop)
    for url in [URL] * 3 + ["https://other.test/"] * 3:
        call(shop, guard, url)
    assert sum(payment.url == URL for payment in guard.payments()) == purchases
    assert len(shop.nonces) == purchases + 1 + overall


def test_a_key_never_buys_again(make_guard, shop):
    guard = make_guard(rebuy=3)
    lose_everything(shop)
    outcomes = [call(shop, guard, headers={"Idempotency-Key": "k"}) for _ in range(3)]
    assert (outcomes, len(shop.nonces)) == ([502, NO_CONTENT, NO_CONTENT], 1)


@pytest.mark.parametrize(
    ("cap", "code"),
    [
        ({"per_day": "0.01"}, "budget"),
        ({"undelivered_per_host": "0.01"}, "undelivered-cap"),
        ({"payments_per_minute": 1}, "rate-limit"),
    ],
)
def test_every_limit_applies_to_the_new_purchase(make_guard, shop, cap, code):
    guard = make_guard(rebuy=1, **cap)
    lose_everything(shop)
    call(shop, guard)
    with pytest.raises(PaymentRefused) as refused:
        shop.client(guard).get(URL)
    assert (refused.value.code, len(shop.nonces)) == (code, 1)
    assert [paid.id for paid in refused.value.paid] == [guard.payments()[0].id]


def test_the_new_purchase_needs_its_own_approval(make_guard, shop):
    guard = make_guard(rebuy=1, approve_above="0.005")
    guard.approve(shop.refusal(guard).decision.id)
    lose_everything(shop)
    assert [call(shop, guard) for _ in range(2)] == [502, "approve-above"]


@pytest.mark.slow
def test_a_fee_is_never_bought_again(make_guard, shop, services):
    agent = services.agent()
    lose_everything(agent)
    opinions = standins.settings(agent={"when": "always"})
    guard = make_guard(rebuy=3, hosts={"agent.test": {"rebuy": 3}}, opinions=opinions)
    assert call(shop, guard, standins.TARGET) == 200
    assert (len(agent.headers), len(agent.nonces)) == (2, 1)
