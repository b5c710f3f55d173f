"""Release 0.1.0 itself fills a store, and today's code carries on from it."""

import json

import httpx
import pytest

from guard402 import PaymentRefused, SolanaSigner
from guard402.testing.serving import on_loopback
from tests.fixtures import on_both_stores
from tests.purchase.retries import call
from tests.release.released import KEY, SOLANA_KEY, Release
from tests.shop import OTHER_PAYEE, SEPOLIA, option, solana_option, v1_option

pytestmark = on_both_stores

SEARCH = {"params": {"q": "tides", "lang": "en"}, "json": {"depth": 2, "area": "é"}}


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("released"))


@pytest.fixture
def url(shop):
    with on_loopback(shop) as base:
        yield f"{base}/data"


@pytest.fixture
def old(release, store):
    with release.buyer(store) as request:
        yield request


@pytest.fixture
def new(make_guard):
    """Like `old`. The store is upgraded by its first request."""
    guard = make_guard(KEY)

    def request(method, url, **arguments):
        try:
            return client.request(method, url, **arguments).status_code
        except PaymentRefused as refusal:
            return refusal.code

    with guard.wrap(httpx.Client()) as client:
        request.guard = guard
        yield request


@pytest.mark.parametrize(
    "headers", [{}, {"Idempotency-Key": "k"}, {"Authorization": "Bearer throw-away"}], ids=str
)
def test_an_open_purchase_is_resent(old, new, shop, url, headers):
    shop.answers = [httpx.Response(502)]
    assert old("POST", url, headers=headers, **SEARCH) == 502
    assert new("POST", url, headers=headers, **SEARCH) == 200
    assert shop.headers == [shop.headers[0]] * 2


def test_old_payments_are_in_reports_and_move_when_they_settle(old, new, shop, url):
    def reported():
        [row] = new.guard.spend("host").rows
        return [str(dollars) for dollars in (row.settled, row.at_risk, row.undelivered)]

    shop.answers = [httpx.Response(502)]
    assert [old("GET", f"{url}/{n}") for n in range(2)] == [502, 200]
    assert reported() == ["0.01", "0.01", "0.01"]
    assert new("GET", f"{url}/0") == 200
    assert reported() == ["0.02", "0.00", "0.00"]


def test_a_used_key_stays_used(old, new, shop, url):
    keyed = {"headers": {"Idempotency-Key": "k"}}
    assert old("POST", url, **keyed, **SEARCH) == 200
    assert new("POST", url, **keyed, **SEARCH) == "already-delivered"
    assert new("GET", url, **keyed) == "key-reused"
    assert len(shop.headers) == 1


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}], ids=str)
def test_an_agent_neither_takes_nor_repeats_an_open_purchase(old, new, shop, url, headers):
    shop.answers = [httpx.Response(502)]
    assert old("POST", url, headers=headers, **SEARCH) == 502
    with new.guard.scope(agent="ann"):
        assert new("POST", url, headers=headers, **SEARCH) == "unowned-purchase"
    assert new("POST", url, headers=headers, **SEARCH) == 200
    assert len(shop.nonces) == 1
    with new.guard.scope(agent="ann"):
        assert new("POST", url, headers=headers, **SEARCH) == (
            "unowned-purchase" if headers else 200
        )


def test_baselines_still_hold_drift(old, new, shop, url):
    assert old("POST", url, **SEARCH) == 200
    shop.sell(option(20_000))
    assert new("POST", url, **SEARCH) == "price-rise"
    shop.sell(option(payTo=OTHER_PAYEE))
    assert new("POST", url, **SEARCH) == "payee-change"


def test_unchanged_terms_are_the_same_quote(old, new, url, store, alerts, cli, home):
    assert (old("GET", url), new("GET", url)) == (200, 200)
    use_store(home, store)
    [endpoint] = cli("history", url, "--json").json["sellers"][0]["endpoints"]
    assert ([quote["sightings"] for quote in endpoint["quotes"]], alerts) == ([2], [])


def test_a_hold_keeps_its_id_and_can_be_approved(old, new, shop, url):
    assert old("POST", url, **SEARCH) == 200
    shop.sell(option(20_000))
    assert old("POST", url, **SEARCH) == "price-rise"
    [hold] = new.guard.holds()
    assert new("POST", url, **SEARCH) == "price-rise"
    assert [held.id for held in new.guard.holds()] == [hold.id]
    new.guard.approve(hold.id)
    assert new("POST", url, **SEARCH) == 200


def test_a_one_time_approval_is_still_good_once(
    make_guard, shop, store, url, release, home, monkeypatch
):
    use_store(home, store, 'policy = { approve_above = "0.005" }')
    pay = ("pay", f"{url}?b=2&a=1")
    monkeypatch.setenv("GUARD402_EVM_KEY", KEY)
    release.command("approve", release.command(*pay)["error"]["id"])
    guard = make_guard(KEY, approve_above="0.005")
    assert [call(shop, guard, pay[1]) for _ in range(2)] == [200, "approve-above"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"json": {"jsonrpc": "2.0", "id": 7, "method": "tide"}},
        {"data": {"b": "2", "a": "1"}},
        {"files": {"file": "text"}},
        {"headers": {"Range": "bytes=0-99"}},
    ],
    ids=["JSON-RPC", "form", "multipart", "range"],
)
def test_an_old_purchase_matches_the_request_as_it_was_spelt(old, new, shop, url, arguments):
    shop.answers = [httpx.Response(502), httpx.Response(502)]
    assert old("POST", url, **arguments) == 502
    assert [new("POST", url, **arguments) for _ in range(3)] == [502, 200, 200]
    assert (shop.headers[:3], len(shop.nonces)) == ([shop.headers[0]] * 3, 2)


def test_an_old_price_still_counts_after_a_respelt_request_got_a_dearer_one(old, new, shop, url):
    assert old("GET", f"{url}?b=2&a=1") == 200
    shop.sell(option(20_000))
    new("GET", f"{url}?a=1&b=2")
    assert new("GET", f"{url}?b=2&a=1") == "price-rise"


def chat(model, prompt):
    return {"json": {"prompt": prompt, "model": model}}


def test_old_prices_count_for_each_model(old, new, shop, url):
    assert {old("POST", url, **chat("small", n)) for n in range(3)} == {200}
    shop.sell(option(90_000))
    assert {new("POST", url, **chat("small", n)) for n in (0, 3)} == {"price-rise"}
    shop.sell(option())
    assert {new("POST", url, **chat("small", n)) for n in (0, 4)} == {200}


def test_a_dearer_model_passes_once_the_old_price_is_seen_to_be_anothers(old, new, shop, url):
    assert {old("POST", url, **chat("small", n)) for n in range(3)} == {200}
    assert new("POST", url, **chat("small", 0)) == 200
    shop.sell(option(90_000))
    assert [new("POST", url, **chat(model, 3)) for model in ("large", "small")] == [
        200,
        "price-rise",
    ]


def test_no_models_unchanged_price_is_held(old, new, shop, url):
    asked = [("large", 90_000), *[("small", 1000)] * 3]
    for buyer, prompts in ((old, range(4)), (new, range(4)), (new, range(4, 8))):
        for (model, price), prompt in zip(asked, prompts, strict=True):
            shop.sell(option(price))
            assert buyer("POST", url, **chat(model, prompt)) == 200


def test_old_quotes_show_who_has_only_offered_testnets(old, new, shop, url):
    for path, terms in (("test", SEPOLIA), ("both", {}), ("both", SEPOLIA)):
        shop.sell(option(**terms))
        assert old("GET", f"{url}/{path}") == 200
    shop.sell(option())
    outcomes = [new("GET", f"{url}/{path}") for path in ("both", "test", "test")]
    assert outcomes == [200, "real-money", "real-money"]


def test_old_endpoints_join_their_family_and_share_its_approval(old, new, shop, url):
    assert {old("GET", f"{url}/{n}") for n in range(5)} == {200}
    assert {new("GET", f"{url}/{n}") for n in range(3)} == {200}
    shop.sell(option(20_000))
    assert new("GET", f"{url}/9") == "price-rise"
    new.guard.approve(new.guard.holds()[0].id)
    assert {new("GET", f"{url}/{n}") for n in range(10)} == {200}


def test_a_watch_goes_on_from_its_last_quote(release, shop, url, store, cli, home):
    use_store(home, store)
    watch = ("watch", "--once", url, "--allow-private")
    assert release.command(*watch)["results"][0]["outcome"] == "first"
    assert cli(*watch, "--json").json["results"][0]["outcome"] == "same"
    shop.sell(option(20_000))
    assert cli(*watch, "--json").json["results"][0]["outcome"] == "changed"


def test_an_old_probe_holds_a_first_payment(release, new, shop, url, store, home):
    use_store(home, store)
    release.command("check", url, "--allow-private")
    shop.sell(option(20_000))
    assert new("GET", url) == "price-rise"


@pytest.mark.parametrize("subject", ["127.0.0.1", "{url}"])
def test_what_the_release_stored_can_be_forgotten(old, new, shop, url, subject):
    assert old("POST", url, **SEARCH) == 200
    shop.sell(option(20_000, payTo=OTHER_PAYEE))
    assert old("POST", url, **SEARCH) == "price-rise"
    forgotten = new.guard.forget(subject.format(url=url))
    assert (forgotten.baselines, forgotten.holds, len(new.guard.payments())) == (1, 1, 1)
    assert new("POST", url, **SEARCH) == 200


def use_store(home, store, more=""):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f"store = {json.dumps(store)}\n{more}")


@pytest.mark.parametrize("check_only", [False, True])
def test_a_running_release_cannot_pay_once_the_store_is_upgraded(
    release, store, new, shop, url, check_only
):
    with release.buyer(store, check_only) as running:
        assert running("GET", url) == (402 if check_only else 200)
        assert not new.guard.frozen
        sent = len(shop.headers)
        assert [running("GET", url) for _ in range(2)] == ["store-unavailable"] * 2
    assert len(shop.headers) == sent


def test_a_release_that_is_signing_during_the_upgrade_sends_nothing(release, store, new, shop, url):
    with release.buyer(store, while_signing=lambda: new.guard.frozen) as running:
        assert running("GET", url) == "store-unavailable"
    assert (shop.headers, new.guard.payments()) == ([], [])


def test_each_old_payment_gets_its_scheme_and_dialect(old, new, shop, url):
    assert old("GET", url) == 200
    shop.ask = lambda request: httpx.Response(402, json={"accepts": [v1_option()]})
    shop.answers = [httpx.Response(502)]
    assert (old("GET", url), new("GET", url)) == (502, 200)
    rows = new.guard._store.read(lambda ledger: ledger.payments.where("1 = 1 ORDER BY seq"))
    assert [(row.scheme, row.dialect) for row in rows] == [
        ("exact-eip3009", "x402-v2-http"),
        ("exact-eip3009", "x402-v1-http"),
    ]
    assert shop.paid_requests[-1].headers["X-PAYMENT"] == shop.headers[1]


def test_an_old_solana_payment_is_not_signed_again_while_it_may_land(
    old, make_guard, shop, url, clock
):
    shop.sell(solana_option())
    shop.answers = [httpx.Response(502)]
    assert old("GET", url) == 502
    clock.advance(600)
    guard = make_guard(signers=[SolanaSigner.from_key(SOLANA_KEY)])
    assert shop.refusal(guard, url).code == "retry-unsafe"
