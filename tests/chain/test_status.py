"""What a real token contract shows of a payment, and what that does to the ledger."""

import json
from decimal import Decimal

import httpx
import pytest

from guard402 import PaymentFailed, PaymentRefused, payment_of
from guard402.model.errors import InputError
from tests.chain import fixtures
from tests.chain.fixtures import PAST_EXPIRY, cash, outcome, send_unanswered
from tests.rig.faults import Fault
from tests.shop import PAYEE, URL, Shop, encode, option, receipt, v1_option

relay, two_rpcs = fixtures.relay, fixtures.two_rpcs

PAYER, NONCE = "0x" + "c3" * 20, "0x" + "d4" * 32


@pytest.fixture
def guard(make_guard, buyer, two_rpcs):
    return make_guard(buyer.key, rpc=two_rpcs)


@pytest.fixture
def stranger(make_guard, two_rpcs, tmp_path):
    """A guard whose ledger knows none of the payments."""
    return make_guard(signers=(), rpc=two_rpcs, store=tmp_path / "other.db")


@pytest.fixture
def wait(evm, clock):
    """Moves the chain's clock and the ledger's on together."""

    def wait(seconds):
        clock.advance(seconds)
        evm.warp(seconds)

    return wait


def test_a_payment_is_pending_and_then_lands(guard, shop, evm):
    payment_id, header = send_unanswered(guard, shop)
    held = guard.status(payment_id)
    assert outcome(held) == "pending/authorization_still_valid"
    assert held.wait_until.timestamp() == int(shop.authorizations[0]["validBefore"]) + 121

    transaction = evm.submit(header)
    evm.mine(8)
    fresh = guard.status(payment_id)
    assert (outcome(fresh), fresh.confirmations) == ("pending/low_confirmations", 9)
    assert fresh.payment.state == "exposed"

    evm.mine()
    status = guard.status(payment_id)
    assert (outcome(status), status.terms_match) == ("landed/settled_onchain", "match")
    assert (status.amount, status.pay_to, status.safe_to_resign) == (10_000, PAYEE, False)
    [payment] = guard.payments()
    assert (payment.state, payment.confirmed, payment.transaction) == ("settled", True, transaction)


def test_a_payment_that_expired_unused_lapses_and_frees_its_budget(guard, shop, evm):
    payment_id, _ = send_unanswered(guard, shop)
    evm.warp(PAST_EXPIRY)
    status = guard.status(payment_id)
    assert (outcome(status), status.safe_to_resign) == ("not_landed/expired_unused", True)
    assert (status.payment.state, guard.budgets()[0].spent) == ("lapsed", 0)


def test_a_canceled_payment_lapses_once_that_is_ten_deep(guard, shop, evm, buyer):
    payment_id, _ = send_unanswered(guard, shop)
    transaction = evm.cancel(buyer, shop.authorizations[0]["nonce"])
    early = guard.status(payment_id)
    assert (early.reason, early.payment.state) == ("canceled_low_confirmations", "exposed")
    evm.mine(9)
    status = guard.status(payment_id)
    assert (outcome(status), status.safe_to_resign) == ("canceled/authorization_canceled", True)
    assert (status.transaction, status.payment.state) == (transaction, "lapsed")


@pytest.mark.parametrize("form", ["header", "named header", "hash", "payer and nonce"])
def test_any_reference_to_our_payment_updates_it(guard, stranger, shop, evm, buyer, form):
    payment_id, header = send_unanswered(guard, shop)
    transaction, nonce = cash(evm, header), shop.authorizations[0]["nonce"]
    reference = {
        "header": header,
        "named header": f"Payment-Signature: {header}\r\n",
        "hash": transaction.upper(),
        "payer and nonce": f"{buyer.address} {nonce}",
    }[form]

    foreign, ours = stranger.status(reference), guard.status(reference)

    assert (foreign.status, foreign.transaction, foreign.payment) == ("landed", transaction, None)
    assert foreign.terms_match == ("match" if "header" in form else "unknown")
    assert (ours.payment.id, ours.payment.state) == (payment_id, "settled")
    signature = shop.payments[0]["payload"]["signature"]
    shown = "".join(json.dumps(s.to_json()) + repr(s) for s in (foreign, ours))
    assert header not in shown
    assert signature not in shown


def test_an_official_v1_header_is_read(stranger, make_guard, make_seller, evm, buyer):
    seller = make_seller(version=1)
    with make_guard(buyer.key).wrap(httpx.Client()) as client:
        client.get(f"{seller.url}/data")
    evm.mine(9)
    status = stranger.status(seller.payment_headers[0])
    assert (status.status, status.pay_to) == ("landed", seller.payee.lower())


def test_a_v1_header_for_an_unknown_token_is_not_judged_by_a_known_one(stranger, make_guard):
    token = {"address": "0x" + "c3" * 20, "eip712_name": "USD Coin", "eip712_version": "2"}
    guard = make_guard(assets=[token | {"network": "base", "symbol": "X", "decimals": 6}])
    shop = Shop(v1_option(asset=token["address"]))
    shop.fields = {"x402Version": 1}
    shop.client(guard).get(URL)
    with pytest.raises(InputError, match="knows no such EIP-3009 token"):
        stranger.status(shop.headers[0])


def test_a_foreign_nonce_needs_its_expiry_to_be_called_dead(stranger, evm):
    assert stranger.status(payer=PAYER, nonce=NONCE).reason == "valid_before_unknown"
    assert stranger.status(payer=PAYER, nonce=NONCE, valid_before=evm.now() - 121).safe_to_resign
    assert not stranger.status(payer=PAYER, nonce=NONCE, valid_before=2**256 - 1).safe_to_resign


def test_a_reverted_or_missing_transaction_is_never_safe_to_sign_again(stranger, evm):
    from tests.rig.evm import ADMIN, USDC

    call = {"from": ADMIN, "to": USDC, "data": "0xdeadbeef", "gas": hex(100_000)}
    reverted = stranger.status(evm.rpc("eth_sendTransactionSync", call)["transactionHash"])
    assert (outcome(reverted), reverted.safe_to_resign) == ("not_landed/tx_reverted", False)
    assert outcome(stranger.status(NONCE)) == "pending/tx_not_found"


def test_an_earlier_header_is_judged_by_the_last_signatures_expiry(wait, guard, shop):
    _, first = send_unanswered(guard, shop)
    wait(295)
    send_unanswered(guard, shop)
    wait(130)
    assert (len(shop.nonces), len(set(shop.headers))) == (1, 2)
    status = guard.status(first)
    assert (status.reason, status.payment.state) == ("authorization_still_valid", "exposed")


def test_the_cheaper_of_two_signatures_lowers_what_is_counted(guard, shop, evm):
    shop.sell(option(20_000))
    send_unanswered(guard, shop)
    shop.sell(option(10_000))
    payment_id, cheaper = send_unanswered(guard, shop)
    assert guard.budgets()[0].spent == Decimal("0.02")
    cash(evm, cheaper)
    assert guard.status(payment_id).terms_match == "match"
    assert guard.budgets()[0].spent == Decimal("0.01")


def test_a_sellers_hash_is_only_a_hint(guard, shop, evm):
    other = cash(evm, send_unanswered(guard, shop, f"{URL}/other")[1])
    shop.answers.append(httpx.Response(200, headers=receipt(transaction=other)))
    payment = payment_of(shop.client(guard).get(URL))
    assert (payment.state, payment.transaction) == ("settled", other)
    assert guard.status(payment.id).reason == "authorization_still_valid"
    real = cash(evm, shop.headers[-1])
    assert guard.status(payment.id).payment.transaction == real


def test_resolve_checks_exposed_payments_and_receipts_that_brought_nothing(guard, shop, evm):
    cash(evm, send_unanswered(guard, shop, f"{URL}/cashed")[1])
    send_unanswered(guard, shop, f"{URL}/lost")
    shop.answers.append(httpx.Response(500, headers=receipt()))
    for path in ("claimed", "delivered"):
        shop.client(guard).get(f"{URL}/{path}")
    evm.warp(PAST_EXPIRY)
    steps = []

    statuses = guard.resolve(lambda done, total: steps.append((done, total)))

    assert [status.payment.state for status in statuses] == ["settled", "lapsed", "lapsed"]
    assert steps == [(1, 3), (2, 3), (3, 3)]
    assert guard.resolve() == []


@pytest.mark.parametrize("rpcs", [0, 1, 2])
def test_an_expired_payment_frees_a_full_budget_only_with_two_rpcs(
    wait, connect, make_guard, shop, buyer, two_rpcs, rpcs
):
    guard = make_guard(buyer.key, per_day="0.01", rpc={"base": two_rpcs["base"][:rpcs]})
    send_unanswered(guard, shop, f"{URL}/lost")
    wait(PAST_EXPIRY)
    caller = connect(guard, shop)
    if rpcs == 2:
        assert caller.get(URL).text == "content"
        assert [payment.state for payment in guard.payments()] == ["lapsed", "settled"]
        return
    with pytest.raises(
        PaymentRefused, match=r"\$0\.01 of it is at risk.*two RPCs.*guard402 status"
    ):
        caller.get(URL)
    assert [payment.state for payment in guard.payments()] == ["exposed"]


def test_a_402_after_a_real_settlement_is_paid_and_not_delivered(connect, guard, seller, evm):
    seller.script(Fault.BAD_GATEWAY_AFTER)
    caller = connect(guard)
    assert caller.get(f"{seller.url}/data").status_code == 502
    evm.mine(9)
    with pytest.raises(PaymentFailed) as failure:
        caller.get(f"{seller.url}/data")
    payment = failure.value.payment
    assert failure.value.code == "paid_not_delivered"
    assert (payment.state, payment.confirmed, payment.delivered) == ("settled", True, False)
    assert evm.balance(seller.payee) == 10_000


def header(**accepted):
    signed = {"from": PAYER, "to": PAYEE, "value": "10000", "validBefore": "1", "nonce": NONCE}
    return encode({"accepted": option(**accepted), "payload": {"authorization": signed}})


def test_a_header_that_signs_other_terms_than_it_accepts_is_a_mismatch(stranger):
    terms = stranger.status(header(amount=5)).to_json()["terms_match"]
    assert (terms["amount"], terms["pay_to"]) == ("mismatch", "match")
    assert (terms["source"], terms["compared"]) == ("payment_payload", "authorization")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"reference": " "}, "missing_reference"),
        ({"reference": "pay_0123"}, "unknown_payment"),
        ({"reference": "0x12"}, "bad_tx_hash"),
        ({"reference": header()[:-30]}, "bad_payload"),
        ({"reference": "A" * 300_000}, "bad_payload"),
        ({"reference": header(extra={"name": "GatewayWalletBatched"})}, "bad_payload"),
        ({"reference": header(asset=PAYEE)}, "unsupported_asset"),
        ({"reference": header(), "network": "polygon"}, "inconsistent"),
        ({"nonce": NONCE}, "bad_from"),
        ({"payer": PAYER}, "bad_nonce"),
        ({"payer": PAYER, "nonce": NONCE, "valid_before": "soon"}, "bad_valid_before"),
        ({"payer": PAYER, "nonce": NONCE}, "missing_network"),
        ({"payer": PAYER, "nonce": NONCE, "network": "celo"}, "missing_asset"),
        ({"payer": PAYER, "nonce": NONCE, "network": "cosmos:hub"}, "unsupported_network"),
    ],
)
def test_a_bad_reference_is_refused_and_not_repeated(make_guard, two_rpcs, arguments, code):
    guard = make_guard(rpc=two_rpcs | {"polygon": two_rpcs["base"]})
    with pytest.raises(InputError) as error:
        guard.status(**arguments)
    assert error.value.code == code
    assert header()[:20] not in str(error.value)
