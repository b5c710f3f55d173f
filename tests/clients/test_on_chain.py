"""The official seller and facilitator, a real token contract, and the balances that result."""

import hashlib
from decimal import Decimal

import pytest

from guard402 import PaymentFailed, payment_of
from tests.rig.faults import Stall

CENT = 10_000


@pytest.mark.parametrize("version", [1, 2])
def test_a_payment_settles(connect, make_guard, make_seller, evm, buyer, version):
    seller, before = make_seller(version=version), evm.balance(buyer.address)

    response = connect(make_guard(buyer.key)).get(f"{seller.url}/data")

    assert response.json() == {"data": "paid"}
    assert evm.balance(seller.payee) == before - evm.balance(buyer.address) == CENT
    payment = payment_of(response)
    assert (payment.state, payment.delivered, payment.usd) == ("settled", True, Decimal("0.01"))
    assert evm.rpc("eth_getTransactionReceipt", payment.transaction)["status"] == "0x1"


def test_a_shorter_validity_than_asked_settles(connect, make_guard, make_seller, evm, buyer):
    seller = make_seller(max_timeout=604_900)
    payment = payment_of(connect(make_guard(buyer.key)).get(f"{seller.url}/data"))
    assert (payment.expires_at - payment.created_at).total_seconds() <= 600
    assert evm.balance(seller.payee) == CENT


def test_a_streamed_request_body_arrives_whole(connect, make_guard, seller, buyer):
    """Report 33."""
    caller, chunks = connect(make_guard(buyer.key)), [b"a" * 900_000, b"b" * 900_000]
    response = caller.post(f"{seller.url}/echo", content=caller.chunks(*chunks))
    assert response.json()["sha256"] == hashlib.sha256(b"".join(chunks)).hexdigest()


def test_paid_content_streams_and_closing_it_is_delivery(connect, make_guard, seller, buyer):
    """Report 36."""
    guard, stall = make_guard(buyer.key), Stall("midway")
    seller.script(stall)
    while_open = []

    chunk = connect(guard).first_chunk(
        f"{seller.url}/stream", then=lambda: while_open.extend(guard.payments())
    )

    assert chunk.startswith(b"data:")
    assert [payment.delivered for payment in while_open] == [False]
    assert [payment.delivered for payment in guard.payments()] == [True]


def test_an_empty_wallet_is_told_what_to_fund(connect, make_guard, seller, evm):
    broke = evm.new_buyer(balance=0)
    with pytest.raises(PaymentFailed) as failure:
        connect(make_guard(broke.key)).get(f"{seller.url}/data")
    assert failure.value.code == "insufficient_funds"
    assert f"USDC on base to {broke.address}" in str(failure.value)
