"""Only two chain sources can lower what a payment counts."""

from decimal import Decimal

import pytest

from tests.chain import fixtures
from tests.chain.fixtures import PAST_EXPIRY, cash, refusal, send_unanswered
from tests.fixtures import on_both_stores
from tests.purchase.retries import call
from tests.shop import URL, option

relay, two_rpcs = fixtures.relay, fixtures.two_rpcs


@pytest.fixture
def cashed_for_less(make_guard, buyer, shop, evm):
    """A purchase that was signed for $0.01 and then for $0.004, which is what the seller cashed."""
    guard = make_guard(buyer.key)
    send_unanswered(guard, shop)
    shop.sell(option(4_000))
    payment_id, header = send_unanswered(guard, shop)
    cash(evm, header)
    return payment_id


@on_both_stores
def test_one_source_confirms_it_and_two_lower_it(make_guard, evm, two_rpcs, shop, cashed_for_less):
    for rpc, counted, next_call in [
        ({"base": evm.rpc_url}, "0.01", "budget"),
        ({"base": [evm.rpc_url] * 2}, "0.01", "budget"),
        (two_rpcs, "0.004", 200),
    ]:
        guard = make_guard(rpc=rpc, per_day="0.01")
        payment = guard.status(cashed_for_less).payment
        assert (payment.state, payment.confirmed) == ("settled", True)
        assert payment.usd == guard.budgets()[0].spent == Decimal(counted)
        assert call(shop, guard, f"{URL}?next") == next_call


def test_a_second_source_that_fails_is_no_second_word(make_guard, two_rpcs, relay, cashed_for_less):
    relay.override = lambda call: refusal()
    assert make_guard(rpc=two_rpcs).status(cashed_for_less).payment.usd == Decimal("0.01")


def test_a_lapse_frees_a_sellers_undelivered_cap(make_guard, buyer, two_rpcs, shop, evm, clock):
    cap = {"undelivered_per_host": "0.01"}
    send_unanswered(make_guard(buyer.key, **cap), shop)
    evm.warp(PAST_EXPIRY)
    clock.advance(PAST_EXPIRY)
    for rpc, outcome in [({"base": evm.rpc_url}, "undelivered-cap"), (two_rpcs, 200)]:
        assert call(shop, make_guard(buyer.key, rpc=rpc, **cap), f"{URL}?next") == outcome
