"""In a real browser, a saved page is styled, fits the screen, and asks for nothing."""

import pytest

from tests.rig.programs import require
from tests.shop import OTHER_PAYEE, URL, option

pytestmark = pytest.mark.slow

HOSTILE = "<script>document.title='run'</script><img src='x'>" + "w" * 140
OVERFLOWS = """[...document.querySelectorAll("html, .scroll")]
    .filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"""
OFFLINE = "quic", "gpu", "background-networking", "component-update", "sync"


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    path, flags = require("chromium"), [f"--disable-{name}" for name in OFFLINE]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=[*flags, "--no-first-run"])
        yield chromium
        chromium.close()


@pytest.fixture
def pages(cli, guard, shop, tmp_path):
    shop.fields = {"resource": {"url": URL, "description": HOSTILE}}
    with guard.scope(run="job", task=HOSTILE):
        shop.client(guard).get(URL)
    shop.sell(option(payTo=OTHER_PAYEE))
    shop.refusal(guard)
    cli("history", "--html", tmp_path / "history.html")
    cli("reconcile", "--run", "job", "--html", tmp_path / "report.html")
    return tmp_path / "history.html", tmp_path / "report.html"


def test_a_saved_page_stands_alone_on_a_phone(pages, browser):
    page, events = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))  # as for a barred style
    for file in pages:
        page.goto(file.as_uri())
        assert HOSTILE in page.inner_text("main") and page.title() != "run"
        assert page.evaluate("getComputedStyle(document.body).margin") == "0px"
        assert page.evaluate(OVERFLOWS) == []
    assert events == [file.as_uri() for file in pages]
    page.set_viewport_size({"width": 1200, "height": 700})
    assert page.evaluate(OVERFLOWS) == []
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(pages[0].as_uri())
    assert page.get_by_role("img", name="Payee changes: 1. Refused quotes: 1.").is_visible()
    assert page.locator("svg text").first.bounding_box()["height"] >= 12
