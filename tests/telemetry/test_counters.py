"""The counters follow the ledger, whatever becomes of a payment."""

from contextlib import ExitStack

import httpx
import pytest

from guard402 import PaymentFailed
from guard402.chain import follower
from guard402.chain.rpcs import Rpcs
from guard402.purchase.ports import ChainOutcome
from guard402.testing import SandboxSeller
from guard402.testing.serving import on_loopback
from tests.clients.buyers import NO_TRUST
from tests.fixtures import on_both_stores
from tests.shop import SEPOLIA, URL, challenge, option, paywall


@on_both_stores
def test_a_resend_counts_once_and_its_delivery_clears_it(otel, make_guard, shop):
    shop.answers = [httpx.Response(500), httpx.Response(502)]
    for _ in range(2):
        shop.client(make_guard()).get(URL)
        assert otel.dollars() == {"spend": 0.01, "undelivered": 0.01}
    assert shop.client(make_guard()).get(URL).text == "content"
    assert otel.dollars() == {"spend": 0.01, "undelivered": 0.01, "undelivered.cleared": 0.01}
    assert otel.decisions() == {("pay", None): 1, ("resend", None): 2}


def test_a_resend_at_a_higher_price_adds_the_difference(otel, make_guard, shop):
    client = shop.client(
        make_guard(hosts={"shop.test": {"priced_by_request": True, "max_price": 1}})
    )
    shop.answers = [httpx.Response(500)]
    client.get(URL)
    shop.sell(option(15_000))
    client.get(URL)
    assert len(shop.nonces) == 1 and otel.dollars()["spend"] == 0.015


def test_a_job_that_is_still_at_work_is_not_undelivered(otel, guard, shop):
    shop.answers = [httpx.Response(202)]
    assert [shop.client(guard).get(URL).status_code for _ in range(2)] == [202, 200]
    outcomes = [span.attributes["guard402.outcome"] for span in otel.purchases]
    assert (outcomes, otel.dollars()) == (["accepted", "delivered"], {"spend": 0.01})


def test_a_payment_that_never_left_is_no_spend(otel, make_guard, shop):
    with ExitStack() as server:
        url = server.enter_context(on_loopback(shop))
        guard = make_guard(on_decision=lambda decision: server.close())
        with pytest.raises(httpx.ConnectError):
            guard.wrap(httpx.Client(verify=NO_TRUST)).get(url)
    assert (guard.payments()[0].state, otel.dollars()) == ("lapsed", {})
    assert otel.purchases[0].attributes["guard402.outcome"] == "never sent"
    shop.client(guard).get(url)
    assert len(guard.payments()) == 1 and otel.dollars()["spend"] == 0.01


def test_testnet_money_stands_apart_and_no_attribute_names_a_seller_or_an_agent(otel, guard, shop):
    for number in range(3):
        shop.client(guard.agent(f"user {number}")).get(f"https://shop{number}.test/")
    shop.sell(option(500_000, **SEPOLIA))
    shop.client(guard).get(URL)
    assert (otel.dollars(), otel.dollars(testnet=True)) == ({"spend": 0.03}, {"spend": 0.5})
    assert len(otel.points()) == 4  # spend and decisions, for each kind of money


def test_a_failed_payment_that_lapses_is_released_and_cleared(otel, make_guard, shop, monkeypatch):
    monkeypatch.setattr(Rpcs, "covers", lambda rpcs, network: True)
    monkeypatch.setattr(Rpcs, "outcome", lambda rpcs, purchase: ChainOutcome("dead"))
    shop.answers = [paywall(challenge(error="expired"))]
    with pytest.raises(PaymentFailed, match="No money moved"):
        shop.client(make_guard()).get(URL)
    names = ("spend", "spend.released", "undelivered", "undelivered.cleared")
    assert otel.dollars() == dict.fromkeys(names, 0.01)


def test_upto_counts_at_its_ceiling_and_the_chain_releases_the_rest(otel, make_guard, monkeypatch):
    monkeypatch.setattr(follower, "_FIRST_PAUSE_SECONDS", 3600)
    seller = SandboxSeller(price="0.50", charge="0.002")
    with seller.serve_chain() as rpc:
        guard = make_guard(rpc=rpc)
        guard.wrap(httpx.Client(transport=seller.transport())).get(URL)
        testnet = guard.payments()[0].testnet
        assert otel.dollars(testnet) == {"spend": 0.5}
        for _ in range(2):
            guard.resolve()
    assert otel.dollars(testnet) == {"spend": 0.5, "spend.released": 0.498}
