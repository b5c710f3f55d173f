"""The shared templates keep text as text, and the charts draw what they are given."""

import base64
import hashlib
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from jinja2 import UndefinedError

from guard402.serving.pages.charts import Bar, PricePoint
from guard402.serving.pages.rendering import environment, saved_page

HOSTILE = '"><script>alert(1)</script>\u202e'
START = datetime(2026, 3, 1, tzinfo=UTC)
MACROS = '{% from "macros.html" import table, badge, bar_chart, price_chart %}'


def render(source, **values):
    return environment().from_string(MACROS + source).render(values)


def drawn(source, **values):
    return ElementTree.fromstring(render(source, **values))


def of_class(chart, name):
    return chart.findall(f".//svg//*[@class='{name}']")


def dollars_at(chart, y):
    """Reads a height off the chart's axis, as a person would."""
    zero, _, top = chart.findall(".//text[@x='-10']")
    bottom, highest = float(zero.get("y")), float(top.text[1:].replace(",", ""))
    return highest * (bottom - float(y)) / (bottom - float(top.get("y")))


def point(hours, usd, pay_to="0xaa", **more):
    return PricePoint(START + timedelta(hours=hours), Decimal(usd), pay_to, **more)


@pytest.mark.parametrize(
    "source",
    [
        "{{ text }}",
        "{{ [text] }}",
        "{{ table([text], [[text]], caption=text) }}",
        "{% call(row) table(['a']) %}{{ row(badge(text)) }}{% endcall %}",
        "{{ badge('a') ~ text }}",
        "{{ [badge('a'), text]|join }}",
        "{{ bar_chart(bars, text) }}",
        "{{ price_chart(points, label=text) }}",
    ],
)
def test_text_stays_text(source):
    bars, points = [Bar(HOSTILE, Decimal(1), Decimal(0))], [point(0, 1), point(1, 1, HOSTILE)]
    page = render(source, text=HOSTILE, bars=bars, points=points)
    assert "<script" not in page and "\u202e" not in page and " style=" not in page
    assert "&#34;&gt;&lt;script&gt;alert(1)&lt;/script&gt;\\u202e" in page


def test_a_misspelt_name_is_an_error():
    with pytest.raises(UndefinedError):
        render("{{ seller }}")


def test_dollars_and_times():
    source = "{{ usd|dollars }} {{ none|dollars }} {{ 0|time }} {{ at|time }}"
    text = render(source, usd=Decimal("1234.000001"), at=START)
    assert text == "$1,234.000001 - 1970-01-01 00:00 UTC 2026-03-01 00:00 UTC"


def test_a_package_adds_a_page_that_allows_only_its_own_style(tmp_path, monkeypatch):
    (tmp_path / "more_pages" / "templates").mkdir(parents=True)
    (tmp_path / "more_pages" / "templates" / "page.html").write_text(
        '{% extends "saved.html" %}{% block title %}{{ name }}{% endblock %}'
        "{% block main %}{% endblock %}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    page = saved_page("more_pages", "page.html", name="<b>")
    css = re.search("<style>(.*)</style>", page, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in page
    assert "<h1>&lt;b&gt;</h1>" in page


def test_a_chart_of_nothing_says_so():
    assert drawn("{{ bar_chart([]) }}").text == "Nothing was spent."
    assert drawn("{{ price_chart([]) }}").text == "No price is on record."
    idle = drawn("{{ bar_chart(bars) }}", bars=[Bar("May", Decimal(0), Decimal(0))])
    assert not idle.findall(".//rect")


@pytest.mark.parametrize("count", [1, 2, 31, 94, 5000])
def test_bars_are_stacked_and_add_up_to_what_was_spent(count):
    bars = [Bar(f"day {n}", Decimal("0.3"), Decimal("0.1")) for n in range(count)]
    chart = drawn("{{ bar_chart(bars) }}", bars=bars)
    settled, at_risk = of_class(chart, "settled"), of_class(chart, "at-risk")
    for rects, each in ((settled, 0.3), (at_risk, 0.4)):
        total = sum(dollars_at(chart, rect.get("y")) for rect in rects)
        assert total == pytest.approx(count * each, rel=0.01)
    assert len(settled) < 100
    assert float(settled[-1].get("x")[:-1]) + float(settled[-1].get("width")[:-1]) <= 100
    assert f"${count * Decimal('0.3'):,} settled" in chart.find(".//svg").get("aria-label")


def test_a_payee_change_is_marked_and_another_spelling_is_none():
    points = [point(0, "0.01"), point(1, "0.02", "0xAA"), point(3, "0.05", "0xbb", refused=True)]
    chart = drawn("{{ price_chart(points, until) }}", points=points, until=point(4, 0).at)
    assert [mark.get("x") for mark in of_class(chart, "payee")] == ["75.0%"]
    (refused,) = of_class(chart, "refused")
    assert dollars_at(chart, refused.get("cy")) == pytest.approx(0.05)
    assert "Payee changes: 1. Refused quotes: 1." in chart.find(".//svg").get("aria-label")


@pytest.mark.parametrize("usd", ["0", "0.000001", "1e70"])
def test_one_price_of_any_size_is_a_dot_beside_short_labels(usd):
    chart = drawn("{{ price_chart(points) }}", points=[point(0, usd)])
    (dot,) = of_class(chart, "quoted")
    assert dollars_at(chart, dot.get("cy")) == pytest.approx(float(usd))
    assert max(len(label.text) for label in chart.findall(".//text[@x='-10']")) <= 9


def test_one_spike_and_one_payee_change_show_among_thousands_of_prices():
    points = [point(n, "0.9" if n == 777 else "0.1", f"0x{n // 4001}") for n in range(5000)]
    chart = drawn("{{ price_chart(points) }}", points=points)
    heights = re.findall(r"V([\d.]+)", of_class(chart, "price")[0].get("d"))
    assert max(dollars_at(chart, y) for y in heights) == pytest.approx(0.9)
    assert len(heights) <= 303 and len(of_class(chart, "payee")) == 1
