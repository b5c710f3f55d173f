"""The official client pays on the rig, so a failure elsewhere is not the rig's."""

import hashlib
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from solders.rpc import responses

from tests.rig.chain import decode_header
from tests.rig.faults import Fault, Stall
from tests.rig.solana import PYUSD, USDC, token_address, transaction_in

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


def solana_rpc(solana, **calls):
    """Send the calls as one batch, and check each answer's shape with solders' own parser."""
    batch = [
        {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        for number, (method, params) in enumerate(calls.items())
    ]
    answers = httpx.post(solana.rpc_url, json=batch).json()
    for method, answer in zip(calls, answers, strict=True):
        getattr(responses, f"{method[0].upper()}{method[1:]}Resp").from_json(json.dumps(answer))
    return [answer["result"] for answer in answers]


@pytest.mark.parametrize(
    ("version", "asset", "blockhash"), [(1, USDC, False), (2, USDC, False), (2, PYUSD, True)]
)
def test_solana_payments_settle(
    solana, solana_buyer, make_solana_seller, version, asset, blockhash
):
    seller = make_solana_seller(version=version, asset=asset, blockhash=blockhash)
    assert solana.official_client(solana_buyer).get(f"{seller.url}/data").status_code == 200
    assert ("recentBlockhash" in json.dumps(seller.payments)) == blockhash
    assert solana.balance(solana_buyer.address, asset) == FUNDS - CENT
    assert solana.balance(seller.payee, asset) == CENT


def test_a_payee_with_no_token_account_cannot_be_paid(solana, solana_buyer, make_solana_seller):
    seller = make_solana_seller(payee=solana.new_payee(token_account=False))
    assert solana.official_client(solana_buyer).get(f"{seller.url}/data").status_code == 402
    assert solana_rpc(solana, getAccountInfo=[str(token_address(seller.payee))])[0]["value"] is None


def test_an_expired_transaction_never_lands(solana, solana_buyer, solana_seller):
    header = unspent_header(solana, solana_buyer, solana_seller)
    blockhash = str(transaction_in(header).message.recent_blockhash)
    assert solana_rpc(solana, isBlockhashValid=[blockhash])[0]["value"] is True
    solana.expire_blockhash()
    valid, statuses, height = solana_rpc(
        solana,
        isBlockhashValid=[blockhash],
        getSignatureStatuses=[[solana.submit(header)]],
        getBlockHeight=[],
    )
    assert (valid["value"], statuses["value"]) == (False, [None])
    assert height > int(decode_header(header)["accepted"]["extra"]["lastValidBlockHeight"])
    assert solana.balance(solana_seller.payee) == 0


def test_history_shows_memos_failures_and_finality(solana, solana_buyer, make_solana_seller):
    seller = make_solana_seller(extra={"memo": "order-7"})
    paid = solana.submit(unspent_header(solana, solana_buyer, seller))
    header = unspent_header(solana, solana_buyer, seller)
    solana.set_balance(solana_buyer.address, 0)
    failed = solana.submit(header)
    account = str(token_address(seller.payee))
    history, transaction, balance, genesis, slot = solana_rpc(
        solana,
        getSignaturesForAddress=[account],
        getTransaction=[paid, {"encoding": "base64", "maxSupportedTransactionVersion": 0}],
        getTokenAccountBalance=[account],
        getGenesisHash=[],
        getSlot=[],
    )
    assert [(entry["signature"], entry["memo"], entry["err"]) for entry in history] == [
        (failed, "[7] order-7", {"InstructionError": [2, {"Custom": 1}]}),
        (paid, "[7] order-7", None),
    ]
    after = {row["owner"]: row["uiTokenAmount"] for row in transaction["meta"]["postTokenBalances"]}
    assert after[seller.payee] == balance["value"]
    assert balance["value"]["uiAmountString"] == "0.01"
    assert solana.network == f"solana:{genesis[:32]}"
    assert solana_rpc(
        solana, getSignaturesForAddress=[account, {"before": failed}], getBlockTime=[slot]
    ) == [history[1:], history[0]["blockTime"]]
    solana.delay_finality(1)
    assert solana_rpc(solana, getSignaturesForAddress=[account]) == [history[1:]]


def test_a_solana_transaction_leaves_sqlites_arithmetic_sound(solana, solana_buyer, solana_seller):
    solana.submit(unspent_header(solana, solana_buyer, solana_seller))
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute("SELECT ? < ?", (1.5, 2)).fetchone() == (1,)
