"""What `watch` tells, over separate `--once` runs."""

import json
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from guard402.model import limits
from guard402.sellers.watch import Watcher
from guard402.store import open_store
from tests.alerts.receivers import until
from tests.cli.processes import COMMAND
from tests.fixtures import on_both_stores
from tests.shop import OTHER_PAYEE, option

A, B, C = (option(amount) for amount in (10_000, 20_000, 15_000))


@pytest.fixture
def watch(cli, stall, hook, configure, monkeypatch):
    """Runs `watch --once --quiet` for each answer: an option or a status. Gives the codes told."""
    monkeypatch.setattr(limits, "ALERT_CLOSE_SECONDS", 40)
    configure(webhook=hook.url)

    def run(*answers, flags=()):
        told, run.outcomes = len(hook.taken), []
        for answer in answers:
            url = (stall.answer if isinstance(answer, int) else stall.sell)("/a", answer)
            run.outcomes.append(cli("watch", url, "--allow-private", "--once", "--quiet", *flags))
        run.printed = "".join(outcome.out for outcome in run.outcomes).splitlines()
        return hook.codes[told:]

    return run


@on_both_stores
def test_an_outage_is_told_once_and_so_is_its_end(watch):
    assert watch(A, 503, A, 404, A, 429, 429) == watch.printed == []
    assert watch(503, 404, 404, 500) == ["seller-down"]
    assert [outcome.code for outcome in watch.outcomes] == [3] * 4 and len(watch.printed) == 1
    assert watch(A, A) == ["seller-back"]
    assert watch.outcomes[0].code == 0 and "it is back: it asks $0.01" in watch.printed[0]
    assert watch(503, 503) == ["seller-down"]


def test_a_seller_that_stops_charging_and_comes_back_dearer(watch):
    assert watch(A, 200, 200, 200) == ["seller-free"]
    assert watch(B, B) == ["seller-back", "price-rise"]


def test_a_url_that_never_charged_is_printed_once_and_not_sent(watch):
    assert watch(404, 404, 404) == [] and len(watch.printed) == 1


@on_both_stores
def test_a_flapping_price_is_one_alert(watch, cli):
    assert watch(A, B, A, B, A, A, A, B) == ["price-rise"] and len(watch.printed) == 1
    assert [outcome.code for outcome in watch.outcomes] == [0, 1, 1, 1, 1, 0, 0, 1]
    assert [alert["times"] for alert in cli("alerts", "--json").json["alerts"]] == [5]
    assert watch(C) == ["price-change"]


def test_a_return_is_told_once_it_lasts(watch, hook):
    assert watch(A, B, A, A) == ["price-rise"]
    assert watch(A, A) == ["price-change"]
    assert hook.messages[-1] == "the price fell from $0.02 to $0.01, and has stayed there"
    assert (watch(*[B] * 5), watch(B)) == ([], ["price-change"])
    assert "from $0.01 to $0.02" in hook.messages[-1]


def test_a_flap_that_ends_where_it_was_told_says_no_more(watch):
    assert watch(A, B, A, *[B] * 8) == ["price-rise"]


def test_a_flap_hides_no_new_payee(watch):
    assert watch(A, B, A | {"payTo": OTHER_PAYEE}) == ["price-rise", "payee-change"]


def test_a_price_from_over_a_day_ago_is_news(watch, clock, monkeypatch):
    monkeypatch.setattr("guard402.sellers.watch.store_at", lambda path: open_store(path, clock))
    assert watch(A, B) == ["price-rise"]
    clock.advance(limits.DAY)
    assert watch(B, A) == ["price-change"]


def test_a_running_watch_prints_every_move_unless_it_is_quiet(cli, stall, monkeypatch):
    def five_rounds(watcher, targets, **_):
        for terms in (A, B, A, B, B):
            stall.sell("/a", terms)
            yield from watcher.once(targets)

    def printed(query, *flags):
        out = cli("watch", stall.sell("/a", A) + query, "--allow-private", "--json", *flags).out
        return [(line["outcome"], line["news"]) for line in map(json.loads, out.splitlines())]

    monkeypatch.setattr(Watcher, "forever", five_rounds)
    assert printed("?one") == [("first", False), ("changed", True), *[("changed", False)] * 2]
    assert printed("?two", "--quiet") == [("changed", True)]


def test_quiet_json_has_only_news(watch):
    watch(A, A, B, flags=["--json"])
    assert [outcome.out for outcome in watch.outcomes[:2]] == ["", ""]
    assert [result["news"] for result in watch.outcomes[2].json["results"]] == [True]


def test_a_state_from_format_4_is_compared_with(watch, store):
    watch(A)
    with closing(sqlite3.connect(store)) as database, database:
        [(state,)] = database.execute("SELECT state FROM watches")
        names = ("capture", "price", "anchor", "payees", "failing", "told")
        old = {name: json.loads(state)[name] for name in names}
        database.execute("UPDATE watches SET state = ?", [json.dumps(old)])
    assert watch(B, A, B) == ["price-rise", "price-change"]


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_in_the_middle_of_a_probe(stall, sent, code):
    release = threading.Event()
    stall.routes["/a"] = lambda _: release.wait(40) and None
    command = [*COMMAND, "watch", f"{stall.url}/a", "--allow-private", "--quiet"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as daemon:
        until(lambda: stall.requests)
        daemon.send_signal(sent)
        assert (daemon.stdout.read(), daemon.wait()) == (b"", code)
    release.set()
