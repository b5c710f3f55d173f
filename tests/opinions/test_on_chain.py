"""A stand-in for 402xAgent and a seller, both on the official middleware and a real token."""

import httpx
import pytest

from guard402 import PaymentRefused, payment_of
from guard402.opinions.settings import SecondOpinions
from tests.opinions.standins import says, terms_hash
from tests.rig.faults import Fault

FEE, CENT = 20_000, 10_000


@pytest.fixture
def agent(make_seller):
    """It really probes the seller, and says `agent.verdict` of the terms that it saw."""
    from tests.rig.chain import decode_header

    stand_in = make_seller(price="0.02")
    stand_in.verdict, stand_in.misread = "pay", 0

    @stand_in.paid("GET /v1/products/endpoint-spot-check")
    def spot_check(url: str):
        terms = decode_header(httpx.get(url).headers["payment-required"])["accepts"][0]
        amount = int(terms["amount"]) + stand_in.misread
        sha256 = terms_hash(amount, terms["payTo"], terms["network"], terms["asset"])
        return says(stand_in.verdict, payment_terms_sha256=sha256)

    return stand_in


@pytest.fixture
def guard(make_guard, agent, buyer):
    service = {"when": "always", "url": agent.url, "pay_to": agent.payee}
    return make_guard(buyer.key, opinions=SecondOpinions(agent=service, if_no_answer="refuse"))


def test_one_get_pays_the_fee_and_then_the_seller(connect, guard, agent, seller, evm):
    response = connect(guard).get(f"{seller.url}/data")
    assert response.json() == {"data": "paid"}
    assert (evm.balance(agent.payee), evm.balance(seller.payee)) == (FEE, CENT)
    fee, purchase = guard.payments()
    assert (fee.kind, fee.state, fee.fee_for) == ("fee", "settled", purchase.id)
    assert purchase == payment_of(response)


def test_with_a_skip_only_the_fee_is_paid(guard, agent, seller, evm):
    agent.verdict = "skip"
    with pytest.raises(PaymentRefused) as refused:
        guard.wrap(httpx.Client()).get(f"{seller.url}/data")
    (fee,) = guard.payments()
    assert f"A fee of $0.02 was sent to 127.0.0.1 ({fee.id})" in str(refused.value)
    assert (refused.value.code, seller.payment_headers) == ("opinion-no", [])
    assert (evm.balance(agent.payee), evm.balance(seller.payee)) == (FEE, 0)


@pytest.mark.parametrize(
    ("fault", "cost"),
    [
        (lambda agent, evm: setattr(agent, "price", "0.03"), 0),
        (lambda agent, evm: setattr(agent, "payee", evm.new_payee()), 0),
        (lambda agent, evm: setattr(agent, "misread", 1), FEE),
        (lambda agent, evm: agent.script(Fault.LOSE_ANSWER), FEE),
        (lambda agent, evm: agent.script(Fault.BREAK_BODY), FEE),
    ],
    ids=["price", "payee", "other-terms", "lost-answer", "broken-body"],
)
def test_a_faulty_service_costs_one_fee_at_most(guard, agent, seller, evm, buyer, fault, cost):
    before, client = evm.balance(buyer.address), guard.wrap(httpx.Client())
    fault(agent, evm)
    for _ in range(3):
        with pytest.raises(PaymentRefused, match="opinion-missing"):
            client.get(f"{seller.url}/data")
    assert before - evm.balance(buyer.address) == cost
