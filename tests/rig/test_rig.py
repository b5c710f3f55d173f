"""The official client pays on the rig, so a failure elsewhere is not the rig's."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.rig.chain import decode_header
from tests.rig.faults import Fault, Stall

FUNDS = 100_000_000
CENT = 10_000


def unspent_header(chain, buyer, seller):
    seller.script(Fault.BAD_GATEWAY_BEFORE)
    assert chain.official_client(buyer).get(f"{seller.url}/data").status_code == 502
    return seller.payment_headers[-1]


@pytest.mark.parametrize("version", [1, 2])
def test_evm_payments_settle_at_the_current_price(evm, buyer, make_seller, version):
    seller = make_seller(version=version)
    client = evm.official_client(buyer)
    assert client.get(f"{seller.url}/data").json() == {"data": "paid"}
    seller.price = "0.02"
    echo = client.post(f"{seller.url}/echo", data=b"abc").json()
    assert echo == {"length": 3, "sha256": hashlib.sha256(b"abc").hexdigest()}
    assert [payment["x402Version"] for payment in seller.payments] == [version, version]
    assert (evm.balance(buyer.address), evm.balance(seller.payee)) == (FUNDS - 3 * CENT, 3 * CENT)


def test_routes_declare_bazaar_stream_and_take_a_price_of_their_own(evm, buyer, seller):
    challenge = decode_header(httpx.get(f"{seller.url}/search").headers["payment-required"])
    assert challenge["extensions"]["bazaar"]["info"]["input"]["queryParams"] == {"q": "tides"}
    seller.paid("GET /own", price="0.05")(lambda: "mine")
    client = evm.official_client(buyer)
    assert client.get(f"{seller.url}/own").json() == "mine"
    assert client.get(f"{seller.url}/search?q=x").json() == {"query": "x"}
    assert client.get(f"{seller.url}/stream").headers["transfer-encoding"] == "chunked"
    assert evm.balance(seller.payee) == 7 * CENT


def test_faults_strike_on_their_side_of_settlement(evm, buyer, seller):
    for fault, symptom, charge in [
        (Fault.LOSE_REQUEST, "without sending a response", 0),
        (Fault.LOSE_ANSWER, "without sending a response", CENT),
        (Fault.BAD_GATEWAY_AFTER, "502", CENT),
        (Fault.BREAK_BODY, "complete message body", CENT),
    ]:
        before = evm.balance(seller.payee)
        headers = {"payment-signature": unspent_header(evm, buyer, seller)}
        seller.script(fault)
        with pytest.raises(httpx.HTTPError, match=symptom):
            httpx.get(f"{seller.url}/data", headers=headers, timeout=30).raise_for_status()
        assert evm.balance(seller.payee) - before == charge


@pytest.mark.parametrize(("at", "charged"), [("before", 0), ("after", CENT), ("midway", CENT)])
def test_a_stall_holds_the_answer_until_released(evm, buyer, seller, at, charged):
    seller.script(stall := Stall(at))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(evm.official_client(buyer).get, f"{seller.url}/stream", timeout=30)
        assert stall.reached.wait(30)
        assert (evm.balance(seller.payee), call.done()) == (charged, False)
        stall.release()
        assert call.result().text.endswith("data: [DONE]\n\n")


def test_an_authorization_can_be_cashed_cancelled_or_left_to_expire(evm, buyer, seller):
    cashed, cancelled, expired = (unspent_header(evm, buyer, seller) for _ in range(3))
    evm.submit(cashed)
    nonce = decode_header(cancelled)["payload"]["authorization"]["nonce"]
    evm.cancel(buyer, nonce)
    assert evm.nonce_used(buyer.address, nonce)
    with evm.isolated():
        evm.warp(3600)
        with pytest.raises(RuntimeError, match="expired"):
            evm.submit(expired)
    evm.mine(100)
    assert evm.now() <= time.time() + 5
    evm.submit(expired)
    assert evm.balance(seller.payee) == 2 * CENT
