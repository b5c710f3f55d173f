"""What each view says, and what each button does."""

import re
import sqlite3
from contextlib import closing, suppress
from datetime import date, datetime, time, timedelta

import httpx
import pytest

from guard402 import PaymentRefused, check
from guard402.model import limits
from guard402.serving.console.actions import ACTIONS
from guard402.serving.console.spend import _periods
from guard402.serving.console.views import VIEWS
from guard402.testing import SandboxSeller
from guard402.testing.serving import on_loopback
from tests.console.visitors import hold_a_new_payee, hold_a_rise, visit
from tests.fixtures import on_both_stores
from tests.reports.ledgers import book, purchase
from tests.shop import OTHER_PAYEE, PAYEE, SEPOLIA, URL, Shop, option


def test_empty_views_say_what_to_do(console):
    advice = {"held": "approve_above", "spend": "guard402 pay", "agents": "guard402 agents add"}
    advice |= dict.fromkeys(("sellers", "seller"), "guard402 watch")
    for name in VIEWS:
        assert advice[name] in console.words(name) and "Freeze all" in console.words(name)


@on_both_stores
def test_a_hold_shows_who_wants_what_and_how_often(guard, console):
    shop = hold_a_rise(guard, agent="scout")
    with guard.scope(agent="scout", run="job-7", task="search"):
        shop.refusal(guard)
    words = console.words("held")
    assert f"scout wants to pay $0.05 GET {URL}" in words and "Price $0.01 $0.05 +400%" in words
    assert "asked 2 times · run job-7 · task search" in words and "from now on" in words
    assert re.findall("<mark>(.*?)</mark>", console.view("held")) == ["$0.05"]


def test_only_the_part_of_a_payee_that_differs_is_marked(guard, console):
    hold_a_new_payee(guard, payee=f"{PAYEE[:20]}0000{PAYEE[24:]}")
    assert f"<code>{PAYEE[:20]}<mark>0000</mark>{PAYEE[24:]}</code>" in console.view("held")


@on_both_stores
def test_an_answer_is_for_the_terms_that_were_shown(guard, console):
    shop = hold_a_rise(guard)
    [shown] = console.buttons("held", "approve")
    shop.sell(option(90_000))
    shop.refusal(guard)
    assert console.post(shown).status_code == 400
    [current] = console.buttons("held", "approve")
    assert console.post(current.partition("&")[0]).status_code == 400
    assert "Approved $0.09" in console.post(current).text
    assert shop.client(guard).get(URL).text == "content"


def test_a_hold_that_has_gained_a_reason_must_be_looked_at_again(make_guard, guard, console):
    shop = hold_a_rise(guard)
    [shown] = console.buttons("held", "approve")
    held = shop.refusal(make_guard(approve_above="0.02")).decision
    assert held.id in shown and len(held.findings) == 2
    assert "has changed since it was shown" in console.post(shown).text
    assert len(guard.holds()) == 1


def test_a_stale_page_does_not_overturn_a_denial(guard, console):
    shop = hold_a_rise(guard)
    [shown] = console.buttons("held", "approve")
    guard.deny(guard.holds()[0].id)
    assert console.post(shown).status_code == 400
    assert shop.refusal(guard).code == "denied"


COMMANDS = {
    "approve": ["approve", "HOLD"],
    "deny": ["deny", "HOLD"],
    "freeze": ["freeze"],
    "unfreeze": ["freeze", "--off"],
    "freeze-agent": ["agents", "freeze", "scout"],
    "unfreeze-agent": ["agents", "freeze", "scout", "--off"],
}


@pytest.mark.parametrize("action", ACTIONS)
def test_each_button_does_what_its_command_does(make_guard, guard, cli, tmp_path, action):
    def next_call(guard, shop):
        answer = "paid"
        try:
            shop.client(guard.agent("scout")).get(URL)
        except PaymentRefused as refusal:
            answer = refusal.code
        return answer, guard.frozen, guard.agent("scout").frozen

    guards = guard, make_guard(store=tmp_path / "twin.sqlite3")
    shops = [hold_a_rise(each, agent="scout") for each in guards]
    for each in guards if action.startswith("unfreeze") else ():
        (each.agent("scout") if action.endswith("agent") else each).freeze()
    before = next_call(guard, shops[0])
    assert cli(*(guard.holds()[0].id if w == "HOLD" else w for w in COMMANDS[action])).code == 0
    with visit(guards[1]) as console:
        [path] = console.buttons("held", action) or [f"/actions/{action}?agent=scout"]
        console.post(path).raise_for_status()
    by_command, by_button = map(next_call, guards, shops)
    assert by_button == by_command != before


def test_no_view_waits_for_a_payers_lock(guard, console, store):
    hold_a_rise(guard, agent="scout")
    with closing(sqlite3.connect(store, timeout=60)) as payer:
        payer.execute("BEGIN IMMEDIATE")
        for name in VIEWS:
            assert re.search("scout|shop.test", console.words(name, host="shop.test"))


def test_a_job_that_is_still_at_work_is_not_shown_as_lost(guard, console):
    book(
        guard, purchase(datetime.now().timestamp(), delivered=False, pending=True, http_status=202)
    )
    assert "settled in progress $0.01" in console.words("spend")
    assert console.figure("spend", "not-delivered") == "$0.00"


@on_both_stores
def test_agents_show_their_limits_and_use_and_can_be_frozen(guard, console):
    name = "a&b=c #1/é"
    agent = guard.agent(name, per_day="1", per_payment="0.25", allow_hosts=["shop.test"])
    Shop().client(agent).get(URL)
    words = console.words("agents")
    assert "At most $0.25 a payment · Pays only shop.test" in words
    assert "Today $0.01 Rolling day $0.01 of $1.00" in words
    console.post(*console.buttons("agents", "freeze-agent")).raise_for_status()
    assert agent.frozen and not guard.frozen
    console.post(*console.buttons("agents", "unfreeze-agent")).raise_for_status()
    assert not agent.frozen
    assert "There is no agent" in console.post("/actions/freeze-agent?agent=nobody").text


@on_both_stores
def test_a_search_takes_its_text_as_it_is(guard, console):
    for name in ("Scout", "50%", "a_b", "axb"):
        guard.agent(name)
    for text, count in {" sCOUT ": 1, "%": 1, "a_b": 1, "!": 0, "\0": 0, "": 4}.items():
        assert console.view("agents", find=text).count("<article") == count


def test_a_page_that_does_not_exist_gives_the_nearest(guard, console, monkeypatch):
    monkeypatch.setattr(limits, "CONSOLE_PAGE_ROWS", 2)
    for name in "abcde":
        guard.agent(name)
    for page, shown in {"2": "3 to 4", "9" * 5000: "5 to 5", "-1": "1 to 2", "²": "1 to 2"}.items():
        assert f"{shown} of 5" in console.words("agents", page=page)


@on_both_stores
def test_spend_adds_up_the_chosen_period(guard, console):
    noon = datetime.combine(date.today(), time(12))
    days_ago = [(noon - timedelta(days)).timestamp() for days in range(41)]
    book(
        guard,
        purchase(days_ago[40], 5_000_000),
        purchase(days_ago[7], 300_000, "old.test", agent="scout"),
        purchase(days_ago[6], 20_000, state="exposed", delivered=False, http_status=502),
        purchase(days_ago[1], 1_000, agent="scout"),
        purchase(days_ago[1], 700_000, testnet=True),
        purchase(days_ago[1], 900_000, state="lapsed", delivered=False),
    )
    names = ("spent", "settled", "at-risk", "not-delivered", "testnets")
    week = [console.figure("spend", name, period="7d") for name in names]
    assert week == ["$0.021", "$0.001", "$0.02", "$0.02", "$0.70"]
    assert console.figure("spend", "spent", period="12mo") == "$5.321"
    assert console.figure("spend", "spent", period="nonsense") == "$0.321"
    words = console.words("spend")
    assert "old.test 1 $0.30 shop.test 2 $0.021" in words
    assert "scout 2 $0.301 (no agent) 1 $0.02" in words
    assert "GET https://shop.test/data - 502" in words


def test_twelve_months_are_twelve_on_every_day():
    for today in (date(2027, 1, 1) + timedelta(days) for days in range(800)):
        first = _periods(today)["12mo"].first
        assert (first.day, (today.year - first.year) * 12 + today.month - first.month) == (1, 11)


def test_spend_shows_budgets_and_refusals(make_guard):
    guard, shop = make_guard(per_day="0.01"), Shop()
    shop.client(guard).get(URL)
    for _ in range(3):
        shop.refusal(guard.agent("scout"))
    with visit(guard) as console:
        words = console.words("spend")
    assert "Rolling day $0.01 of $0.01" in words
    assert re.search(r"budget shop.test scout \d+ \w+ ago 3 \$0.03", words)


@on_both_stores
def test_sellers_that_were_paid_or_only_looked_at_are_listed(guard, console, store):
    hold_a_new_payee(guard)
    Shop(option(**SEPOLIA)).client(guard).get("https://trial.test/")
    with SandboxSeller("0.25").serve() as url:
        check(url, allow_private=True, store=store)
    words = re.sub(r"\d+ \w+ ago", "AGO", console.words("sellers"))
    assert "shop.test AGO payee-change $0.01 1 - $0.01 127.0.0.1 never paid AGO $0.25" in words
    assert "trial.test testnets only" in words
    assert "shop.test" not in console.words("sellers", find="TRIAL")
    assert "It asks $0.25" in console.words("seller", host="127.0.0.1")
    paid = console.view("seller", host="shop.test")
    assert paid.count('<svg class="payee"') == 1 and f"the payee changed to {OTHER_PAYEE}" in paid


def test_terms_date_from_when_they_were_first_asked(guard, console, clock):
    clock.advance(-5 * limits.DAY)
    shop = hold_a_rise(guard)
    clock.advance(5 * limits.DAY)
    guard.approve(guard.holds()[0].id)
    shop.client(guard).get(URL)
    assert "shop.test 5 days ago price-rise $0.05 2" in console.words("sellers")


def test_a_seller_that_gave_no_quote_is_listed(console, store):
    with on_loopback(lambda request: httpx.Response(500)) as url:
        check(url, allow_private=True, store=store)
    assert "127.0.0.1 never paid No quote on record" in console.words("sellers")
    assert "gave no quote" in console.words("seller", host="127.0.0.1")


@pytest.mark.parametrize(
    "odd",
    [option(10**77), option(0), option("many"), option(network="x" * 5000), option(payTo=None)],
    ids=["huge", "free", "no number", "long network", "no payee"],
)
def test_no_quote_breaks_a_view(guard, console, odd):
    shop = Shop()
    shop.client(guard).get(URL)
    shop.sell(odd)
    with shop.client(guard) as client, suppress(PaymentRefused):
        client.get(URL)
    for name in VIEWS:
        assert len(console.view(name, host="shop.test")) < 20_000


def test_a_store_that_fails_is_named(console, store):
    with closing(sqlite3.connect(store)) as database:
        database.execute("DROP TABLE holds")
    answer = console.get("/views/held")
    assert answer.status_code == 503 and "cannot be used" in answer.text
