"""Among several options, the one that the wallet can cover is paid."""

import asyncio
import json
import secrets
import threading
import time

import httpx
import pytest

from guard402 import EvmSigner, PaymentFailed, SolanaSigner, check
from guard402.model import limits
from guard402.testing.serving import on_loopback
from tests.chain.fixtures import Relay
from tests.rig.solana_buying import relays, solana_shop  # noqa: F401
from tests.rig.waiting import wait_until
from tests.shop import OTHER_PAYEE, POLYGON, SEPOLIA, URL, Shop, challenge, option, paywall

CENT = 10_000
ARBITRUM = {"network": "eip155:42161", "asset": "0xaf88d065e77c8cC2239327C5EDb3A432268e5831"}
CHAIN_IDS = {"base": 8453, "polygon": 137, "arbitrum": 42161, "base-sepolia": 84532}
NAMES = {f"eip155:{number}": name for name, number in CHAIN_IDS.items()}


class Chain:
    """As much of an EVM node as a balance needs."""

    def __init__(self, name, cents):
        self.name, self.cents, self.reads = name, cents, 0
        self.answering = threading.Event()
        self.answering.set()

    def rpc(self, method, *params):
        if method == "eth_call" and params[0]["data"].startswith("0x70a08231"):
            self.reads += 1
            self.answering.wait(30)
            return f"0x{self.cents * CENT:064x}"
        return hex(CHAIN_IDS[self.name]) if method == "eth_chainId" else None


@pytest.fixture
def chains():
    return {}


@pytest.fixture
def rpcs(chains):
    """rpcs(base=0, polygon=5): the `rpc` setting for nodes that show these cents."""
    servers = []

    def serve(**cents):
        urls = {}
        for name, amount in cents.items():
            name = name.replace("_", "-")
            chain = chains[name] = Chain(name, amount)
            chain.server = Relay(chain)
            servers.append(chain.server)
            threading.Thread(target=chain.server.serve_forever, args=(0.01,), daemon=True).start()
            urls[name] = chain.server.url
        return urls

    yield serve
    for chain in chains.values():
        chain.answering.set()
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def shop():
    return Shop(option(), option(**POLYGON))


def paid_on(shop):
    return [NAMES[payment["accepted"]["network"]] for payment in shop.payments]


def buy(shop, guard, times=1):
    """Makes new purchases, and returns the network of the last."""
    client = shop.client(guard)
    for _ in range(times):
        assert client.get(URL, params={"n": len(shop.headers)}).status_code == 200
    return paid_on(shop)[-1]


def is_told_short(shop, guard, url=URL):
    shop.answers.append(paywall(challenge(*shop.options, error="insufficient_funds")))
    with pytest.raises(PaymentFailed, match="insufficient_funds"):
        shop.client(guard).get(url)
    return paid_on(shop)[-1]


def eventually(condition):
    wait_until(condition, seconds=20)


def reads(chains):
    return {name: chain.reads for name, chain in chains.items()}


def test_an_agent_pays_on_the_network_that_has_money_too(make_guard, shop, rpcs):
    guard = make_guard(rpc=rpcs(base=0, polygon=500))
    assert buy(shop, guard.agent("ann", per_payment="1")) == "polygon"


def test_only_the_second_network_has_money(connect, make_guard, shop, rpcs):
    """Report 50."""
    guard = make_guard(rpc=rpcs(base=0, polygon=500))
    assert connect(guard, shop).get(URL).status_code == 200
    assert paid_on(shop) == ["polygon"]


@pytest.mark.parametrize(
    ("cents", "networks", "chosen"),
    [
        ({"base": 1, "polygon": 9, "arbitrum": 9}, None, "base"),
        ({"base": 0, "polygon": 1, "arbitrum": 9}, None, "polygon"),
        ({"base": 0, "polygon": 0, "arbitrum": 9}, None, "arbitrum"),
        ({"base": 0, "polygon": 9, "arbitrum": 1}, ["base", "arbitrum", "polygon"], "arbitrum"),
        ({"base": 9, "polygon": 0, "arbitrum": 0}, ["polygon", "arbitrum"], "polygon"),
        ({"base": 0, "polygon": 0, "arbitrum": 0}, None, "base"),
        ({"polygon": 9}, None, "base"),
        ({"base": 0}, None, "base"),
    ],
)
def test_the_policys_order_holds_among_funded_networks(make_guard, rpcs, cents, networks, chosen):
    shop = Shop(option(**ARBITRUM), option(**POLYGON), option())
    assert buy(shop, make_guard(rpc=rpcs(**cents), networks=networks)) == chosen


@pytest.mark.parametrize(
    ("options", "networks", "chosen"),
    [
        ([option(), option(**SEPOLIA)], None, "base"),
        ([option(**SEPOLIA), option(**POLYGON)], ["base-sepolia", "polygon"], "base-sepolia"),
    ],
    ids=["to test money", "to real money"],
)
def test_some_moves_are_never_made(make_guard, rpcs, chains, options, networks, chosen):
    cents = {"base": 9, "polygon": 9, "base-sepolia": 9} | {chosen: 0}
    assert buy(Shop(*options), make_guard(rpc=rpcs(**cents), networks=networks)) == chosen
    assert not any(reads(chains).values())


def test_one_acceptable_option_needs_no_balance(make_guard, shop, rpcs, chains):
    guard = make_guard(rpc=rpcs(base=0, polygon=9), networks=["base"])
    assert buy(shop, guard) == "base"
    assert reads(chains) == {"base": 0, "polygon": 0}


@pytest.mark.parametrize(("base", "polygon_reads"), [(500, 0), (0, 1)])
def test_a_warm_payment_asks_nothing(make_guard, shop, rpcs, chains, base, polygon_reads):
    buy(shop, make_guard(rpc=rpcs(base=base, polygon=500)), times=20)
    assert reads(chains) == {"base": 1, "polygon": polygon_reads}


def test_the_balance_runs_down_with_any_sellers_payments(make_guard, shop, rpcs):
    guard = make_guard(rpc=rpcs(base=3, polygon=500))
    buy(shop, guard)
    buy(Shop(option()), guard)
    buy(shop, guard, times=2)
    assert paid_on(shop) == ["base", "base", "polygon"]


def test_parallel_calls_do_not_count_on_the_same_money(make_guard, shop, rpcs, chains):
    guard = make_guard(rpc=rpcs(base=3, polygon=500))

    async def buy_ten():
        async with guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(shop))) as client:
            await asyncio.gather(*(client.get(URL, params={"n": n}) for n in range(10)))

    asyncio.run(buy_ten())
    assert sorted(paid_on(shop)) == ["base"] * 3 + ["polygon"] * 7
    assert reads(chains) == {"base": 1, "polygon": 1}


def test_refusals_previews_and_retries_spend_nothing(make_guard, shop, rpcs):
    guard = make_guard(rpc=rpcs(base=2, polygon=500), deny_hosts=["denied.test"])
    shop.answers += [httpx.Response(502)] * 3
    for _ in range(3):
        shop.client(guard).get(URL)
        shop.refusal(guard, "https://denied.test/data")
        guard.check(httpx.Client(transport=httpx.MockTransport(shop)).get(URL))
    assert (buy(shop, guard), buy(shop, guard)) == ("base", "polygon")


def test_a_preview_names_the_option_that_would_be_paid(make_guard, shop, rpcs):
    guard = make_guard(rpc=rpcs(base=0, polygon=500))
    decision = guard.check(httpx.Client(transport=httpx.MockTransport(shop)).get(URL))
    assert POLYGON["network"] in json.dumps(decision.to_json())


@pytest.mark.parametrize("base", [{"base": 500}, {}], ids=["a lying RPC", "no RPC"])
def test_a_sellers_word_moves_new_purchases_and_no_retry(make_guard, shop, rpcs, base):
    guard = make_guard(rpc=rpcs(**base, polygon=500))
    assert is_told_short(shop, guard) == "base"
    assert buy(shop, guard, times=3) == "polygon"

    assert shop.client(guard).get(URL).status_code == 200
    assert paid_on(shop)[-1] == "base"
    assert shop.authorizations[-1]["nonce"] == shop.authorizations[0]["nonce"]


def test_a_sellers_word_ages(make_guard, shop, rpcs, monkeypatch):
    guard = make_guard(rpc=rpcs(base=500, polygon=500))
    monkeypatch.setattr(limits, "SHORT_BALANCE_SECONDS", 0)
    is_told_short(shop, guard)
    assert buy(shop, guard) == "base"


def test_a_top_up_after_a_failure_is_seen_at_once(make_guard, shop, rpcs, chains):
    guard = make_guard(rpc=rpcs(base=0, polygon=1))
    buy(shop, guard)
    assert is_told_short(shop, guard) == "base"
    chains["polygon"].cents = 500
    assert buy(shop, guard) == "polygon"


def test_a_top_up_outweighs_a_sellers_word(make_guard, shop, rpcs, chains):
    guard = make_guard(rpc=rpcs(base=0, polygon=1))
    assert is_told_short(shop, guard) == "polygon"
    chains["polygon"].cents = 500
    assert buy(shop, guard) == "polygon"


def test_a_move_is_no_rise_over_a_probe(make_guard, rpcs):
    shop = Shop(option(2 * CENT), option(CENT, **POLYGON))
    with on_loopback(shop) as url:
        check(url, allow_private=True)
    shop.client(make_guard(rpc=rpcs(base=0, polygon=5))).get(url)
    assert paid_on(shop) == ["polygon"]


def test_a_move_and_a_move_back_at_one_price_are_no_drift(
    make_guard, rpcs, chains, alerts, monkeypatch
):
    shop = Shop(option(), option(payTo=OTHER_PAYEE, **POLYGON))
    guard = make_guard(rpc=rpcs(base=0, polygon=10**6), per_day=None)
    assert buy(shop, guard, times=4) == "polygon"

    chains["base"].cents = 500
    monkeypatch.setattr(limits, "SHORT_BALANCE_SECONDS", 0)
    eventually(lambda: buy(shop, guard) == "base")
    assert alerts == []


@pytest.mark.parametrize("is_probed", [False, True])
def test_a_dear_first_choice_hides_no_rise_on_the_network_being_paid(make_guard, rpcs, is_probed):
    shop = Shop(option(50 * CENT), option(CENT, **POLYGON))
    guard = make_guard(rpc=rpcs(base=0, polygon=500))
    with on_loopback(shop) as url:
        check(url, allow_private=True) if is_probed else shop.client(guard).get(url)
    shop.sell(option(50 * CENT), option(49 * CENT, **POLYGON))
    assert shop.refusal(guard, url).code == "price-rise"


def test_a_dearer_option_that_has_the_money_is_paid(make_guard, rpcs):
    shop = Shop(option(), option(2 * CENT, **POLYGON))
    assert buy(shop, make_guard(rpc=rpcs(base=0, polygon=9))) == "polygon"


def test_a_move_that_costs_more_than_before_is_held(make_guard, rpcs):
    shop = Shop(option(), option(2 * CENT, **POLYGON))
    guard = make_guard(rpc=rpcs(base=1, polygon=9))
    shop.client(guard).get(URL)
    guard.approve(shop.refusal(guard).decision.id)
    shop.client(guard).get(URL)
    assert paid_on(shop) == ["base", "polygon"]


def test_a_move_does_not_let_a_new_payee_in(make_guard, rpcs):
    shop, guard = Shop(option()), make_guard(rpc=rpcs(base=0, polygon=500))
    buy(shop, guard)
    shop.sell(option(), option(payTo=OTHER_PAYEE, **POLYGON))
    assert shop.refusal(guard).code == "payee-change"


@pytest.mark.parametrize("answer", [(500, {}, b""), (200, {}, b"<html>"), (200, {}, b"[]")])
def test_a_broken_rpc_blocks_nothing_and_is_left_alone(make_guard, shop, rpcs, chains, answer):
    guard = make_guard(rpc=rpcs(base=0, polygon=500))
    chains["base"].server.raw = answer
    assert buy(shop, guard) == "base"
    asked = len(chains["base"].server.requests)
    assert buy(shop, guard, times=5) == "base"
    assert len(chains["base"].server.requests) == asked


def test_a_slow_rpc_is_waited_for_once_and_its_late_answer_counts(
    make_guard, shop, rpcs, chains, monkeypatch
):
    guard = make_guard(rpc=rpcs(base=0, polygon=10**6), per_day=None)
    chains["base"].answering.clear()
    monkeypatch.setattr(limits, "BALANCE_WAIT_SECONDS", 0.02)
    assert buy(shop, guard) == "base"

    monkeypatch.setattr(limits, "BALANCE_WAIT_SECONDS", 600)
    monkeypatch.setattr(time, "sleep", pytest.fail)
    assert buy(shop, guard, times=3) == "base"

    monkeypatch.undo()
    chains["base"].answering.set()
    eventually(lambda: buy(shop, guard) == "polygon")


@pytest.mark.parametrize("is_on_solana", [True, False])
def test_solana_takes_part(make_guard, rpcs, solana, solana_shop, relays, is_on_solana):  # noqa: F811
    solana_shop.options.append(option(**SEPOLIA))
    key = solana.new_buyer(balance=CENT if is_on_solana else 0).key
    funded, empty = [solana.network, SEPOLIA["network"]][:: 1 if is_on_solana else -1]
    guard = make_guard(
        signers=[EvmSigner.from_key(secrets.token_hex(32)), SolanaSigner.from_key(key)],
        rpc=rpcs(base_sepolia=0 if is_on_solana else 1) | {solana.network: relays[0].url},
        networks=[empty, funded],
    )
    solana_shop.client(guard).get(URL)
    assert solana_shop.payments[-1]["accepted"]["network"] == funded
