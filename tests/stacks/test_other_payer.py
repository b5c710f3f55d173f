"""`check_only` and `guard.check`: the guard judges, and another x402 client signs."""

import asyncio
import base64
import json
from decimal import Decimal

import httpx
import pytest
from eth_account import Account
from x402 import x402Client
from x402.http.clients.httpx import x402AsyncTransport
from x402.mechanisms.evm import EthAccountSigner, exact

from guard402 import AsyncGuardTransport, GuardError, PaymentRefused
from tests.shop import OTHER_PAYEE, URL, challenge, option, paywall, v1_option

PERMIT2 = {"name": "USD Coin", "version": "2", "assetTransferMethod": "permit2"}
UNSIGNED = [{"scheme": "upto", "extra": PERMIT2}, {"extra": PERMIT2}]
APPROVAL = {"erc20ApprovalGasSponsoring": {"info": {}}}


@pytest.fixture
def checker(make_guard):
    return make_guard(check_only=True, signers=[])


def offered(response):
    assert response.status_code == 402
    return json.loads(base64.b64decode(response.headers["PAYMENT-REQUIRED"]))


def refusal(caller):
    with pytest.raises(PaymentRefused) as refused:
        caller.get(URL)
    return refused.value


def test_only_the_approved_option_is_passed_on(connect, make_guard, shop):
    shop.sell(option(5_000_000), option(20_000), option(10_000), option(1, asset=OTHER_PAYEE))
    guard = make_guard(check_only=True)  # with a key, which it must not use
    assert offered(connect(guard, shop).get(URL)) == challenge(option(10_000))
    assert (shop.headers, guard.payments()) == ([], [])


def test_a_v1_body_is_cut_too(connect, checker):
    body = {"x402Version": 1, "accepts": [v1_option(5_000_000), v1_option()]}
    response = connect(checker, lambda _: httpx.Response(402, json=body)).get(URL)
    assert response.json() == {"x402Version": 1, "accepts": [v1_option()]}


def test_a_body_beside_the_header_offers_nothing_unchecked(connect, checker):
    polygon = v1_option(900_000_000, network="polygon")
    body = {"x402Version": 1, "accepts": [polygon, v1_option()], "extensions": APPROVAL}
    response = connect(checker, lambda _: paywall(challenge(), json=body)).get(URL)
    assert response.json() == {"x402Version": 1, "accepts": [v1_option()], "extensions": {}}


def test_the_unlimited_approval_is_removed(connect, checker, shop):
    shop.sell(option(extra=PERMIT2))
    shop.fields = {"extensions": APPROVAL | {"other": {"a": 1}}}
    assert offered(connect(checker, shop).get(URL))["extensions"] == {"other": {"a": 1}}


@pytest.mark.parametrize("terms", UNSIGNED)
def test_the_cap_and_drift_cover_schemes_that_we_do_not_sign(connect, checker, shop, terms):
    caller = connect(checker, shop)
    shop.sell(option(1_000_001, **terms))
    assert refusal(caller).code == "price-cap"
    shop.sell(option(**terms))
    assert offered(caller.get(URL))["accepts"] == shop.options
    shop.sell(option(payTo=OTHER_PAYEE, **terms))
    assert refusal(caller).decision.verdict == "hold"
    shop.sell(option(20_000, **terms))
    held = refusal(caller)
    assert held.code == "price-rise"
    checker.approve(held.decision.id)
    assert offered(caller.get(URL))["accepts"] == shop.options


@pytest.mark.parametrize("scheme", ["batch-settlement", "auth-capture", "never-heard-of"])
def test_a_deposit_scheme_is_refused_until_named(connect, make_guard, checker, shop, scheme):
    shop.sell(option(scheme=scheme))
    assert "may take a deposit" in str(refusal(connect(checker, shop)))
    named = make_guard(check_only=True, deposit_schemes=[scheme])
    assert offered(connect(named, shop).get(URL))["accepts"] == shop.options


@pytest.mark.parametrize(
    ("amount", "extra", "deposit"), [(300_000, {}, "1.50"), (10, {"minDeposit": "2000000"}, "2.00")]
)
def test_the_cap_applies_to_the_deposit(connect, make_guard, shop, amount, extra, deposit):
    shop.sell(option(amount, scheme="batch-settlement", extra=option()["extra"] | extra))
    guard = make_guard(check_only=True, deposit_schemes=["batch-settlement"])
    assert f"the deposit of ${deposit} is over the cap" in str(refusal(connect(guard, shop)))


def test_the_freeze_applies(connect, checker, shop):
    checker.freeze()
    assert refusal(connect(checker, shop)).code == "frozen"


def test_a_challenge_that_answers_a_payment_is_checked_too(connect, checker, shop):
    shop.answers = [paywall(challenge(option(5_000_000)))]
    with pytest.raises(PaymentRefused, match="price-cap"):
        connect(checker, shop).get(URL, headers={"PAYMENT-SIGNATURE": "theirs"})


@pytest.mark.parametrize(
    "budget",
    [
        *({name: 1} for name in ("per_hour", "per_day", "per_run", "per_host")),
        {"payments_per_minute": 1},
        {"hosts": {"shop.test": {"per_day": 1}}},
    ],
)
def test_a_budget_is_an_error(make_guard, budget):
    with pytest.raises(GuardError, match="cannot be kept"):
        make_guard(check_only=True, **budget)


def test_a_runs_budget_is_an_error(checker):
    with pytest.raises(GuardError, match="cannot be kept"):
        checker.run("job", budget="1")


def test_a_missing_key_never_selects_the_mode(connect, make_guard, shop):
    assert refusal(connect(make_guard(signers=[]), shop)).code == "no-signer"


class Unguarded:
    def wrap(self, client):
        return client


def test_check_gives_the_decision_and_pays_nothing(connect, guard, shop):
    caller = connect(Unguarded(), shop)
    first = guard.check(caller.get(URL))
    assert (first.verdict, first.usd) == ("pay", Decimal("0.01"))
    shop.sell(option(20_000))
    held = guard.check(caller.get(URL))
    assert (held.verdict, held.code, [held.id]) == ("hold", "price-rise", [guard.holds()[0].id])
    shop.sell(option(2_000_000))
    assert guard.check(caller.get(URL)).code == "price-cap"
    assert (shop.headers, guard.payments()) == ([], [])


def test_check_judges_by_who_would_sign(guard, checker, shop):
    shop.sell(option(**UNSIGNED[0]))
    response = shop.client(Unguarded()).get(URL)
    assert (guard.check(response).verdict, checker.check(response).verdict) == ("refuse", "pay")


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (httpx.Response(200, text="free"), "not-x402"),
        (httpx.Response(402, text="out of credits"), "not-x402"),
        (httpx.Response(402, headers={"PAYMENT-REQUIRED": "?"}), "challenge-unreadable"),
    ],
)
def test_check_refuses_what_is_no_challenge(connect, guard, answer, code):
    decision = guard.check(connect(Unguarded(), lambda _: answer).get(URL))
    assert (decision.verdict, decision.code) == ("refuse", code)


@pytest.mark.parametrize("version", [1, 2])
def test_the_official_client_pays_only_what_is_approved(checker, make_seller, evm, buyer, version):
    seller, before = make_seller(version=version), evm.balance(buyer.address)
    payer = x402Client()
    exact.register_exact_evm_client(payer, EthAccountSigner(Account.from_key(buyer.key)))

    async def get():
        transport = x402AsyncTransport(payer, AsyncGuardTransport(checker))
        async with httpx.AsyncClient(transport=transport, timeout=60) as client:
            return await client.get(f"{seller.url}/data")

    assert asyncio.run(get()).json() == {"data": "paid"}
    seller.price = "0.02"
    with pytest.raises(PaymentRefused, match="price-rise") as held:
        asyncio.run(get())
    assert before - evm.balance(buyer.address) == evm.balance(seller.payee) == 10_000
    checker.approve(held.value.decision.id)
    assert asyncio.run(get()).status_code == 200
    assert before - evm.balance(buyer.address) == evm.balance(seller.payee) == 30_000
