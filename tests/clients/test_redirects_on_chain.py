"""The official seller settles a payment for `/data/`, and only then redirects it to `/data`."""

import contextlib

import pytest

from guard402 import PaymentFailed, PaymentRefused

CENT = 10_000


@pytest.mark.parametrize("follows", [False, True])
def test_five_tries_with_a_trailing_slash_are_charged_once(
    connect, make_guard, evm, buyer, seller, follows
):
    guard, before = make_guard(buyer.key), evm.balance(buyer.address)
    caller = connect(guard, follow_redirects=follows)
    if follows:
        with pytest.raises(PaymentRefused, match=f"Ask for {seller.url}/data instead"):
            caller.get(f"{seller.url}/data/")
    else:
        assert caller.get(f"{seller.url}/data/").status_code == 307
    for _ in range(4):
        with pytest.raises(PaymentFailed, match="paid_not_delivered"):
            caller.get(f"{seller.url}/data/")
    for header in seller.payment_headers:  # The seller cashes whatever it can.
        with contextlib.suppress(RuntimeError):
            evm.submit(header)

    assert (before - evm.balance(buyer.address), evm.balance(seller.payee)) == (CENT, CENT)
    assert len(guard.payments(undelivered=True)) == 1
    assert caller.get(f"{seller.url}/data").json() == {"data": "paid"}
    assert evm.balance(seller.payee) == 2 * CENT
