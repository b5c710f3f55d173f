"""Alerts on their way through the store, within one process."""

import gc
import threading
from contextlib import closing

import pytest

from guard402 import Alert, AlertSinks
from guard402.alerts import sender
from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.review import list_alerts
from guard402.alerts.sinks import Webhook
from guard402.model import limits
from guard402.store import open_store
from guard402.store.alerts import Alerts
from tests.alerts.receivers import Hook, until
from tests.fixtures import on_both_stores
from tests.shop import URL, challenge, option, paywall


@pytest.fixture(autouse=True)
def _closing_waits_for_all_that_is_due(monkeypatch):
    monkeypatch.setattr(limits, "ALERT_CLOSE_SECONDS", 40)
    monkeypatch.setattr(sender, "_PAUSES", (0.01, 0.01, 600))


@pytest.fixture
def run(store, clock):
    """run(hook, *messages): what a short process does that raises these alerts."""

    def run(hook, *messages):
        with closing(open_store(store, clock)) as opened:
            dispatch = Dispatcher(None, AlertSinks(webhook=hook and hook.url), opened)
            for message in messages:
                dispatch(Alert("price-cap", "endpoint", message))
            dispatch.close()

    return run


def states(store):
    return [d.state for alert in list_alerts(store, AlertSinks(), 99) for d in alert.deliveries]


@on_both_stores
def test_the_next_guard_sends_what_waits_in_order(run, hook, make_guard, store, caplog):
    hook.answer = 503
    run(hook, "one", "two")
    run(hook, "three", "one")
    assert {body["alert"]["message"] for body in hook.tried} == {"one"}
    hook.answer = 200
    make_guard(alerts=AlertSinks(webhook=hook.url)).close()
    assert (hook.messages, states(store)) == (["one", "two", "three"], ["sent"] * 3)
    assert len({body["alert_id"] for body in hook.tried}) == 3
    assert "(it answered 503), and will be tried again" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_living_guard_keeps_trying(hook, make_guard, shop, monkeypatch):
    monkeypatch.setattr(sender, "_PAUSES", (0.01, 0.01, 0.01, 2.1))
    hook.answer = lambda _: 200 if len(hook.tried) > 4 else 502
    shop.refusal(make_guard(alerts=AlertSinks(webhook=hook.url), per_payment="0.001"))
    assert until(lambda: hook.codes) == ["price-cap"]


def test_a_living_guard_picks_up_what_another_left(run, hook, make_guard, monkeypatch):
    hook.answer = 503
    monkeypatch.setattr(sender, "_IDLE_SECONDS", 2.1)
    guard = make_guard(alerts=AlertSinks(webhook=hook.url))
    guard._alerts._outbox._queue.workers.wait(40)
    run(hook, "one")
    hook.answer = 200
    assert until(lambda: hook.messages) == ["one"]


@on_both_stores
def test_retry_after_binds_every_process(run, hook, clock):
    hook.answer = 429, {"retry-after": 600}
    run(hook, "one")
    hook.answer = 200
    clock.advance(500)
    run(hook, "two")
    assert len(hook.tried) == 1
    clock.advance(101)
    run(hook)
    assert hook.messages == ["one", "two"]


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (404, 1), (302, 1), (500, 4)])
def test_an_alert_that_is_refused_for_good_blocks_no_other(run, hook, store, status, tries):
    hook.answer = lambda body: status if body["alert"]["message"] == "bad" else 200
    run(hook, "bad", "two", "three")
    run(hook)
    assert (hook.messages, len(hook.tried)) == (["two", "three"], tries + 2)
    assert states(store) == ["refused", "sent", "sent"]


def test_an_outage_of_500s_loses_nothing(run, hook):
    hook.answer = 500
    for messages in ("abcdef", "", "", "", "", ""):
        run(hook, *messages)
    hook.answer = 200
    run(hook)
    assert "".join(hook.messages) == "abcdef"


def test_a_webhook_that_keeps_hanging_gets_a_rest(run, hook, clock, monkeypatch):
    release = threading.Event()
    hook.answer = lambda _: release.wait(40) and 503
    with monkeypatch.context() as patch:
        patch.setattr(limits, "WEBHOOK_SECONDS", 0.05)
        for messages in (["one"], [], [], []):
            run(hook, *messages)
    hook.answer = 200
    run(hook)
    assert hook.messages == []
    clock.advance(61)
    run(hook)
    release.set()
    assert hook.messages == ["one"]


@on_both_stores
def test_each_sink_gets_what_its_own_processes_raise(run, hook, stall):
    other = Hook(stall, "/other")
    run(None, "shared")
    hook.answer = 503
    run(hook, "shared", "private")
    run(other, "shared")
    hook.answer = 200
    run(hook)
    assert (hook.messages, other.messages) == (["shared", "private"], ["shared"])


@on_both_stores
def test_a_repeat_is_counted_until_a_silence_or_a_day(run, hook, clock, store):
    for _ in range(16):
        run(hook, "same", "same")
        clock.advance(5500)
    assert [alert.times for alert in list_alerts(store, AlertSinks(), 9)] == [32]
    run(hook, "same")
    clock.advance(7201)
    run(hook, "same")
    assert len(hook.taken) == 3


def test_a_hold_is_news_again_once_it_was_approved_or_outdated(make_guard, hook, shop, clock):
    def meet():
        with make_guard(alerts=AlertSinks(webhook=hook.url), approve_above="0.02") as guard:
            return shop.refusal(guard).decision.id

    guard = make_guard(approve_above="0.02")
    shop.sell(option(30_000))
    first = meet()
    clock.advance(20_000)
    assert meet() == first
    guard.approve(first)
    shop.client(guard).get(URL)
    second = meet()
    shop.sell(option(10_000))
    shop.client(guard).get(URL)
    shop.sell(option(30_000))
    ids = [first, second, meet()]
    assert [b["alert"]["hold_id"] for b in hook.taken if b["alert"]["hold_id"]] == ids
    assert len(set(ids)) == 3


def test_a_flapping_price_is_one_post_and_each_callback(make_guard, hook, shop, alerts):
    with make_guard(alerts=AlertSinks(webhook=hook.url)) as guard:
        for amount in (10_000, 5000) * 4:
            shop.sell(option(amount))
            shop.client(guard).get(URL)
    assert hook.messages == ["the price fell from $0.01 to $0.005"]
    assert [alert.message for alert in alerts] == hook.messages * 4


def test_an_advisory_reaches_the_file_alone(make_guard, hook, shop, tmp_path):
    with make_guard(alerts=AlertSinks(webhook=hook.url, file=tmp_path / "a")) as guard:
        shop.ask = lambda request: paywall(challenge(url="https://elsewhere.test/"))
        shop.client(guard).get(URL)
    assert "resource-url" in (tmp_path / "a").read_text() and hook.tried == []


@on_both_stores
@pytest.mark.parametrize("has_sinks", [False, True])
def test_an_advisory_adds_no_write_to_a_warm_payment(
    make_guard, hook, shop, alerts, tmp_path, monkeypatch, has_sinks
):
    sinks = AlertSinks(webhook=hook.url, file=tmp_path / "a") if has_sinks else None

    def commits_of_two_payments(url):
        shop.ask, commits = lambda _: paywall(challenge(url=url)), []
        with monkeypatch.context() as patch, make_guard(alerts=sinks) as guard:
            kind = type(guard._store.database)
            commit = kind.commit
            patch.setattr(kind, "commit", lambda *given: commits.append(1) or commit(*given))
            for _ in range(2):
                shop.client(guard).get(URL)
        return len(commits)

    for url, codes in ((URL, set()), ("https://elsewhere.test/", {"resource-url"})):
        commits_of_two_payments(url)
        alerts.clear()
        assert commits_of_two_payments(url) == 4
        assert {alert.code for alert in alerts} == codes


def test_stuck_sinks_hold_up_neither_a_payment_nor_the_record(
    make_guard, hook, shop, store, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(limits, "WEBHOOK_SECONDS", 600)
    release = threading.Event()
    hook.answer = lambda _: release.wait(40) and 200
    guard = make_guard(alerts=AlertSinks(webhook=hook.url, file=tmp_path))
    for amount in (3, 2, 1):
        shop.sell(option(amount))
        assert shop.client(guard).get(URL).text == "content"
    until(lambda: hook.tried and "did not reach the file" in caplog.text)
    until(lambda: states(store) == ["waiting"] * 4)
    assert len(hook.tried) == 1  # All three are paid, and the first alert still hangs.
    release.set()
    until(lambda: len(hook.taken) == 2)


def test_with_the_store_down_an_alert_is_logged_and_tried(make_guard, hook, shop, tmp_path, caplog):
    (tmp_path / "broken").write_text("This is no database. " * 100)
    hook.answer = lambda _: 200 if len(hook.tried) > 1 else 503
    with make_guard(store=tmp_path / "broken", alerts=AlertSinks(webhook=hook.url)) as guard:
        shop.refusal(guard)
        shop.refusal(guard)
        guard._alerts(Alert("price-cap", "endpoint", "too dear"))
    assert hook.codes == ["store-unavailable", "price-cap"] and "too dear" in caplog.text


def test_a_post_is_not_repeated_if_the_store_fails_after_it(store, hook, monkeypatch):
    with closing(open_store(store)) as opened:
        sink, alert = Webhook(hook.url, None), Alert("code", "endpoint", "one")
        opened.write(lambda ledger: Alerts(ledger.transaction).add(alert, "key", [sink.id]))

        def fail(*_):
            raise opened.database.too_busy()

        hook.answer = lambda _: monkeypatch.setattr(opened.database, "commit", fail) or 200
        first, second = sender.Sender(opened, sink), sender.Sender(opened, sink)
        first.send()
        monkeypatch.delattr(opened.database, "commit")
        hook.answer = 200
        second.send()
        first.send()
    assert (hook.messages, states(store)) == (["one"], ["sent"])


def test_a_dropped_guard_leaves_no_thread(store, hook):
    before = set(threading.enumerate())
    dispatch = Dispatcher(None, AlertSinks(webhook=hook.url), open_store(store))
    threads = set(threading.enumerate()) - before
    del dispatch
    gc.collect()
    assert threads and until(lambda: not any(thread.is_alive() for thread in threads))


def test_the_listing_says_when_what_how_often_and_why_not(run, hook, stall, cli, configure):
    configure(webhook=hook.url)
    run(None, "unheard\x1b[2J")
    run(Hook(stall, "/other"), "theirs")
    run(hook, "taken", "taken")
    hook.answer = 410
    run(hook, "gone")
    hook.answer = 503
    run(hook, "stuck", "behind")
    entries = cli("alerts").out.split("\n\n")
    for entry, words in zip(
        entries,
        [
            "unheard\\x1b[2J\n  not sent: no file or webhook",
            "theirs\n  another config's webhook: sent at 20",
            "Z  price-cap  2 times, last at 20",
            "gone\n  webhook: refused: it answered 410 (try 1,",
            "stuck\n  webhook: waiting: it answered 503 (try 3,",
            "behind\n  webhook: waiting: it has not been tried yet",
            "guard402 alerts --test",
        ],
        strict=True,
    ):
        assert words in entry
    latest = cli("alerts", "--json", "--limit", 2).json["alerts"]
    assert [listed["alert"]["message"] for listed in latest] == ["stuck", "behind"]
