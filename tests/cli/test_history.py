import json
from html.parser import HTMLParser

import httpx
import pytest

from tests import stalls
from tests.fixtures import on_both_stores
from tests.shop import URL, option

stall = stalls.stall

HOSTILE = '</p><script>alert(1)</script><img src="x">\x1b[2J\nforged'


@pytest.fixture
def bought(guard, shop, clock, home, store):
    """Three days ago and since: paid at 2 cents, paid at 1 with one answer lost, then held at 5."""
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f"store = {json.dumps(store)}")
    shop.fields = {"resource": {"url": URL, "description": HOSTILE}}
    shop.answers = [httpx.Response(status) for status in (200, 200, 200, 500)]
    clock.advance(-3 * 86_400 - 60)
    for amount in (20_000, 20_000, 10_000, 10_000):
        shop.sell(option(amount))
        shop.client(guard).get(URL)
        clock.advance(43_200)
    shop.sell(option(50_000))
    shop.refusal(guard)


@on_both_stores
def test_history_joins_quotes_refusals_and_deliveries(cli, bought):
    (seller,) = cli("history", "--json").json["sellers"]
    (endpoint,) = seller["endpoints"]
    rows = [
        (q["usd"], q["sightings"], q["refusal"], [change["rule"] for change in q["changes"]])
        for q in endpoint["quotes"]
    ]
    assert rows == [
        ("0.02", 2, None, []),
        ("0.01", 2, None, ["price-change"]),
        ("0.05", 1, "price-rise", ["price-rise"]),
    ]
    assert (
        endpoint["stable_since"] == endpoint["last_changed"] == endpoint["quotes"][2]["first_seen"]
    )
    assert endpoint["drift"] is True
    values = {name: part["value"] for name, part in seller["reputation"]["breakdown"].items()}
    assert values == {"stability": 0.333, "drift": 0.5, "freshness": 1, "delivery": 0.75}
    assert seller["reputation"]["score"] == 57  # 8.34 + 10 + 10 + 11.25, of 70


@on_both_stores
def test_a_subject_is_a_host_or_a_url(cli, bought):
    for subject in ("shop.test", "SHOP.test/data/", f"{URL}?q=1", "https://shop.test/"):
        assert "▃▁█" in cli("history", subject).out
    for subject in ("other.test", f"{URL}2", "shop.test:8443"):
        assert "Nothing is on record" in cli("history", subject).out


def test_probes_count_once_and_an_outage_is_no_change(cli, stall):
    for _ in range(2):
        cli("check", stall.sell("/a"), "--allow-private")
        cli("check", stall.answer("/a", 503), "--allow-private")
    cli("check", stall.sell("/a"), "--allow-private")
    cli("check", stall.answer("/free", 200), "--allow-private")
    (seller,) = cli("history", "--json").json["sellers"]
    summaries = [(e["observations"], e["drift"], e["last_changed"]) for e in seller["endpoints"]]
    assert summaries == [(1, None, None), (5, False, None)]
    out = cli("history", "--limit", 1).out
    assert "insufficient_data" in out and "not shown: 1" in out


def test_a_hostile_description_stays_text(cli, bought, tmp_path):
    out = cli("history", "--html", tmp_path / "page.html").out
    assert "\\x1b[2J\\nforged" in out and "\x1b" not in out
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "page.html").read_text("utf-8"))
    assert tags.count("circle") == 3 and not {"script", "img", "link"} & set(tags)
    assert "<script>alert(1)</script>" in "".join(texts) and "Refused quotes" in texts
