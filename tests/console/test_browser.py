"""The console in Chromium."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from guard402 import GuardError, PaymentRefused
from guard402.facade.reloading import LiveGuard
from guard402.serving.console.server import open_console
from guard402.testing import SandboxSeller
from guard402.testing.serving import on_loopback
from tests.console.visitors import hold_a_rise
from tests.rig.programs import require
from tests.shop import URL, Shop, challenge, option, paywall

OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
SCRIPT = "\"'><script>document.title=1</script><img src=x>"
ROUTES = ("held", "spend", "sellers", "seller?host=shop.test", "agents")

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which others would meet.
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK)


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 1100, "height": 900}) as context:
        yield context.new_page()


@pytest.fixture
def page(tab, console):
    """The open console. No test may make it fail, break its policy or ask another origin."""
    urls, faults = [], []
    tab.on("request", lambda request: urls.append(request.url))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    tab.goto(console.url)
    expect(tab.get_by_role("heading", name="Held payments")).to_be_visible()
    yield tab
    assert faults == []
    assert urls and all(url.startswith(f"{console.origin}/") for url in urls)
    assert not any(console.secret in url.partition("#")[0] for url in urls)
    assert tab.context.cookies() == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, text):
    return page.get_by_role("article").filter(has_text=text)


def refresh(page):
    """Spares a test the wait for the next update."""
    page.evaluate("dispatchEvent(new Event('visibilitychange'))")


def go(page, route):
    page.evaluate(
        "route => { document.querySelector('h1').id = 'old'; location.hash = route }", f"/{route}"
    )
    refresh(page)
    expect(page.locator("#old")).to_have_count(0)


def test_a_waiting_payment_is_approved_another_denied_and_a_freeze_stops_the_next(make_guard, page):
    guard, seller = make_guard(approval_wait=60), SandboxSeller("0.01")
    with seller.serve() as url, guard.wrap(httpx.Client()) as client, ThreadPoolExecutor() as calls:
        client.get(url)

        seller.reprice("0.05")
        waiting = calls.submit(client.get, url)
        button(card(page, "wants to pay $0.05"), "Approve").click()  # It appears by itself.
        assert waiting.result(60).json()["paid"] is True
        expect(card(page, "wants to pay $0.05")).to_have_attribute("data-gone", "Approved")

        seller.reprice("0.90")
        waiting = calls.submit(client.get, url)
        button(card(page, "wants to pay $0.90"), "Deny").click()
        assert waiting.exception(60).code == "denied"

        seller.reprice("0.05")
        button(page, "Freeze all").dblclick()
        expect(page.locator("#freeze")).to_contain_text("All frozen")
        with pytest.raises(PaymentRefused, match="frozen"):
            client.get(url)
        assert str(seller.charged) == "0.06"

        button(page, "Unfreeze all").click()
        expect(page.locator("#freeze")).to_contain_text("Payments on")
        assert client.get(url).status_code == 200


def test_a_click_on_a_page_that_is_out_of_date_approves_nothing(guard, page):
    shop = hold_a_rise(guard)
    approve = button(card(page, "wants to pay $0.05"), "Approve")
    expect(approve).to_be_enabled()
    page.route("**/views/*", lambda update: update.abort())
    expect(page.locator("#problem")).to_contain_text("lost its server")
    shop.sell(option(900_000))
    shop.refusal(guard)
    approve.click()
    expect(page.locator("#notice.failed")).to_contain_text("terms may have changed")
    assert shop.refusal(guard).code == "price-rise"
    shop.sell(option(50_000))
    assert shop.refusal(guard).code == "price-rise"


def test_a_key_that_is_held_down_does_not_undo_a_freeze(guard, page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    button(page, "Freeze all").focus()
    page.keyboard.down("Enter")
    expect(button(page, "Unfreeze all")).to_be_enabled()
    page.keyboard.down("Enter")  # It repeats.
    with page.expect_response("**/views/held"):
        refresh(page)
    assert len(posts) == 1 and guard.frozen


def test_no_button_slides_under_the_pointer(guard, page):
    for name in "ab":
        hold_a_rise(guard, f"https://{name}.test/")
    refresh(page)
    button(card(page, "a.test"), "Approve").hover()
    second = button(card(page, "b.test"), "Approve")
    place = second.bounding_box()

    guard.deny(guard.holds()[0].id)
    hold_a_rise(guard, "https://c.test/")
    page.clock.install()
    for _ in range(2):  # However long the pointer rests there.
        with page.expect_response("**/views/held"):
            refresh(page)
        expect(button(card(page, "c.test"), "Approve")).to_be_visible()
        page.clock.fast_forward(11_000)
    expect(card(page, "a.test")).to_have_attribute("data-gone", "No longer listed")
    assert second.bounding_box() == place
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    page.mouse.down()
    page.mouse.up()

    # Once the pointer has left, the gap closes, and what moved takes no click at first.
    page.evaluate("""() => new MutationObserver((_, watch) => {
        if (document.querySelectorAll("article").length > 2) return;
        watch.disconnect();
        document.querySelector(".primary").click();
    }).observe(document.querySelector("[data-steady]"), { childList: true })""")
    page.mouse.move(0, 0)
    refresh(page)
    expect(card(page, "a.test")).to_have_count(0)
    expect(second).to_be_enabled()
    assert posts == [] and len(guard.holds()) == 2


def test_an_update_keeps_focus_typing_and_scroll(guard, page):
    for number in range(20):
        guard.agent(f"agent-{number:02}")
    go(page, "agents")
    search = page.get_by_role("searchbox")
    search.fill("agent-1")
    page.evaluate("scrollTo(0, 600)")
    guard.agent("a newcomer")
    refresh(page)
    expect(page.get_by_role("article").last).to_contain_text("a newcomer")
    expect(search).to_be_focused()
    expect(search).to_have_value("agent-1")
    expect(button(page, "Freeze all")).to_be_in_viewport()
    assert page.evaluate("scrollY") == 600
    search.press("Enter")
    expect(page.get_by_role("article")).to_have_count(10)


def test_the_keyboard_does_it_all(guard, page):
    def tab_to(target, key="Tab"):
        expect(target).to_be_enabled()
        for _ in range(12):
            page.keyboard.press(key)
            if target.evaluate("target => target.matches(':focus-visible')"):
                return
        pytest.fail("The keyboard does not reach it.")

    shop = hold_a_rise(guard, agent="scout")
    refresh(page)
    tab_to(button(page, "Approve"))
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Approved $0.05")
    assert shop.client(guard).get(URL).text == "content"
    tab_to(page.get_by_role("link", name="Agents"), "Shift+Tab")
    page.keyboard.press("Enter")
    tab_to(button(page, "Freeze scout"))
    page.keyboard.press("Space")
    expect(button(page, "Unfreeze scout")).to_be_focused()
    assert guard.agent("scout").frozen


@pytest.fixture
def hostile(guard):
    """Markup and long words, wherever a seller or an agent chooses the text."""
    long, shop = "W" * 120, Shop()
    url = f"{URL}/{long}?{long}=1"
    agent = guard.agent(f"{SCRIPT}{long}", per_day="1000000", allow_hosts=["*.test"])
    shop.ask = lambda request: paywall(
        challenge(*shop.options, resource={"url": url, "description": f"{SCRIPT}{long}"})
    )
    with guard.scope(run=f"run{SCRIPT}{long}", task=f"task{SCRIPT}{long}"):
        shop.answers = [paywall(challenge(error=f"reason{SCRIPT}{long}"))]
        with suppress(GuardError):
            shop.client(agent).post(url)
        Shop().client(agent).get(f"https://{'w' * 60}.{'w' * 60}.test/")
        shop.client(agent).get(url)
        shop.sell(option(50_000))
        shop.refusal(agent, url)
        shop.sell(option(payTo=f"payee{SCRIPT}{long}", network=f"network{SCRIPT}{long}"))
        shop.refusal(agent, f"{URL}/other")
        shop.sell(option(10**30))
        shop.refusal(agent, f"{URL}/dear")


def test_a_script_stays_text_and_nothing_overflows_a_phone(hostile, page):
    texts = {
        "held": ["", "run run", "task task"],
        "spend": ["", "task", "reason"],
        "seller?host=shop.test": ["The seller says: ", "payee", "network"],
        "agents": [""],
    }
    page.set_viewport_size({"width": 375, "height": 700})
    for route in ROUTES:
        go(page, route)
        for before in texts.get(route, []):
            expect(page.locator("main")).to_contain_text(f"{before}{SCRIPT}", ignore_case=True)
        assert page.locator("body script, main img").count() == 0
        assert page.evaluate(OVERFLOWING) == [], route
    button(page.locator("main"), f"Freeze {SCRIPT}{'W' * 120}").click()
    expect(page.locator("#notice")).to_contain_text(f"Agent {SCRIPT}")
    button(page, "Freeze all").click()
    expect(page.locator("#freeze")).to_contain_text("All frozen")
    assert page.evaluate(OVERFLOWING) == []
    for route in (f"seller?host={SCRIPT}", f"agents?find={SCRIPT}", f"sellers?find={SCRIPT}"):
        go(page, route)
        assert page.locator("body script, main img").count() == 0


OVERFLOWING = """[...document.querySelectorAll("body *")]
    .filter((part) => part.getBoundingClientRect().right > document.documentElement.clientWidth)
    .map((part) => part.outerHTML.slice(0, 80))"""


def test_a_reload_works_and_the_address_bar_holds_no_secret(console, page):
    page.get_by_role("link", name="Sellers").click()
    page.reload()
    expect(page.get_by_role("heading", name="No seller is on record")).to_be_visible()
    assert page.url == f"{console.origin}/#/sellers"


def test_it_says_when_it_has_lost_its_server_or_lacks_the_secret(guard, tab):
    hold_a_rise(guard)
    problem = tab.get_by_role("alert")
    with open_console(LiveGuard(guard), 0) as first:
        tab.goto(first.url.partition("#")[0])
        expect(problem).to_contain_text("Open the whole address")
        assert "shop.test" not in tab.content()
        tab.goto(first.url)
        expect(card(tab, "shop.test")).to_be_visible()
    button(tab, "Freeze all").click()
    expect(tab.locator("#notice")).to_contain_text("may not have been done")
    expect(problem).to_contain_text("lost its server")
    with open_console(LiveGuard(guard), first.port) as second:
        refresh(tab)
        expect(problem).to_contain_text("new at each start")
        tab.goto(second.url)
        expect(problem).to_be_hidden()


def test_another_page_can_neither_use_it_nor_frame_it(guard, console, tab):
    other = httpx.Response(200, html=f'<iframe src="{console.url}"></iframe>')
    with on_loopback(lambda request: other) as url:
        tab.goto(url)
        outcomes = tab.evaluate(
            """([origin, headers]) => Promise.allSettled([
                fetch(`${origin}/views/held`, { headers }),
                fetch(`${origin}/actions/freeze`, { method: "POST", headers }),
                fetch(`${origin}/actions/freeze`, { method: "POST" }),
            ]).then((all) => all.map((each) => each.status))""",
            [console.origin, {"Guard402-Console": console.secret}],
        )
        assert outcomes == ["rejected"] * 3 and not guard.frozen
        assert "Freeze all" not in tab.frames[1].content()
