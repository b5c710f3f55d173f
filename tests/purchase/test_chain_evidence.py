import httpx
import pytest

from guard402 import PaymentFailed
from guard402.purchase.ports import ChainOutcome
from tests.shop import URL, challenge, paywall, receipt


def test_a_cancelled_nonce_is_not_reported_as_money_moved(guard, shop, monkeypatch):
    monkeypatch.setattr(guard._rpcs, "covers", lambda network: True)
    monkeypatch.setattr(guard._rpcs, "outcome", lambda purchase: ChainOutcome("dead"))
    shop.answers = [paywall(challenge(error="invalid_exact_evm_nonce_already_used"))]
    with pytest.raises(PaymentFailed, match="No money moved") as failure:
        shop.client(guard).get(URL)
    assert (failure.value.code, failure.value.payment.state) == ("payment_rejected", "lapsed")


def test_a_false_receipt_does_not_strand_a_purchase(guard, shop, clock, monkeypatch):
    shop.answers = [httpx.Response(500, headers=receipt())]
    shop.client(guard).get(URL)
    clock.advance(600)
    monkeypatch.setattr(guard._rpcs, "covers", lambda network: True)
    monkeypatch.setattr(guard._rpcs, "outcome", lambda purchase: ChainOutcome("dead"))
    shop.client(guard).get(URL)
    assert (len(set(shop.headers)), len(shop.nonces)) == (2, 1)
