"""The console's lists."""

import time

from guard402.model import limits
from guard402.serving.console.views import render_view
from tests.limits.trial import ceiling
from tests.reports.ledgers import book, purchase
from tests.shop import URL


@ceiling("CONSOLE_PAGE_ROWS", lowered=3)
def paged(site, count):
    guard = site.guard({"approve_above": "0"})
    for number in range(count):
        site.shop.refusal(guard.agent(f"agent-{number}"), f"https://{number}.test/")
    whole = set()
    for view, row in (("held", "<article"), ("agents", "<article"), ("sellers", 'class="host"')):
        first = render_view(guard, view, {})
        pages = (render_view(guard, view, {"page": str(n + 1)}) for n in range(-(-count // 3)))
        assert first.count(row) == min(count, limits.CONSOLE_PAGE_ROWS)
        assert sum(page.count(row) for page in pages) == count
        whole.add("Next" not in first)
    [is_whole] = whole
    return is_whole


@ceiling("CONSOLE_TOP_ROWS")
def ranked(site, count):
    guard = site.guard()
    book(guard, *(purchase(time.time(), host=f"{number}.test") for number in range(count)))
    page = render_view(guard, "spend", {})
    assert page.count('class="host"') == page.count(".test/data") == min(count, 10)
    return f"And {count - limits.CONSOLE_TOP_ROWS} more" not in page


@ceiling("CONSOLE_SELLER_RECORDS", lowered=3)
def endpoints(site, count):
    client = site.shop.client(site.guard())
    for number in range(count):
        client.get(f"{URL}/{number}")
    page = render_view(site.guard(), "seller", {"host": "shop.test"})
    assert f"{URL}/{count - 1}<" in page
    return f"{URL}/0<" in page
