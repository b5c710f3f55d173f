import asyncio
import json
import threading
import time
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest

from guard402.io.fan_out import fan_out
from guard402.model.errors import InputError
from guard402.sellers.scan import ScanInterrupted, ascan, scan
from tests import stalls
from tests.shared import shared_file
from tests.shop import OTHER_PAYEE, POLYGON, option, v1_option

stall = stalls.stall


def run(source, **options):
    return scan(source, allow_private=True, **options)


def outcomes(report):
    return [(result.verdict, *(f.rule for f in result.problems)) for result in report.results]


def item(url, *options):
    return {"resource": url, "type": "http", "accepts": list(options) or [v1_option()]}


def test_a_bad_line_and_a_broken_host_do_not_stop_a_list(stall, tmp_path):
    stall.routes["/broken"] = lambda handler: None
    lines = ["# sellers", f" {stall.url}/a ", "", "not a url", f"{stall.url}/broken  # down"]
    text = "\n".join([*lines, f"post {stall.url}/b"])
    (tmp_path / "urls.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    report = run(tmp_path / "urls.txt")
    expected = [("PASS",), ("FAIL", "bad-entry"), ("INCONCLUSIVE", "unreachable"), ("PASS",)]
    assert (outcomes(report), report.results[1].place) == (expected, "line 4")
    assert [request.path for request in stall.requests if request.command == "POST"] == ["/b"]


def test_a_toml_file_carries_expectations(stall, tmp_path):
    tables = ['price = 0.01\nnetwork = "base"', f'pay_to = "{OTHER_PAYEE}"', "prise = 1"]
    text = "".join(f'[[endpoint]]\nurl = "{stall.url}/a"\n{table}\n' for table in tables)
    (tmp_path / "sellers.toml").write_text(text)
    report = run(tmp_path / "sellers.toml")
    assert outcomes(report) == [("PASS",), ("FAIL", "expectation"), ("FAIL", "bad-entry")]
    assert 'Did you mean "price"' in report.results[2].problems[0].message


@pytest.mark.parametrize(
    ("live", "verdict", "kinds"),
    [
        ([option(10_100)], "PASS", []),
        ([option(100_000)], "FAIL", ["price_higher"]),
        ([option(5_000)], "PASS", ["price_lower"]),
        ([option(payTo=OTHER_PAYEE)], "FAIL", ["pay_to_changed"]),
        ([option(**POLYGON)], "FAIL", ["network_changed"]),
        ([option(**POLYGON), option()], "PASS", ["option_added"]),
    ],
)
def test_a_listing_is_compared_with_the_live_challenge(stall, live, verdict, kinds):
    report = run({"items": [item(stall.sell("/a", *live), v1_option(scheme="Exact "))]})
    assert (report.verdict, list(report.differences)) == (verdict, kinds)


def test_a_listing_cannot_make_us_post_unless_allowed(stall):
    declared = {"input": {"method": "POST", "bodyFields": {"q": {"required": True}}}}
    listed = v1_option(resource=f"{stall.url}/a", outputSchema=declared)
    asks = 402, {}, {"x402Version": 1, "accepts": [listed]}
    stall.routes["/a"] = lambda handler: asks if handler.command == "POST" else (404, {}, b"")
    page = {"items": [item(f"{stall.url}/a", listed)]}
    unasked = run(page).results[0]
    assert (unasked.verdict, "--allow-post" in unasked.problems[0].fix) == ("INCONCLUSIVE", True)
    assert run(page, allow_post=True).verdict == "PASS"
    assert [request.command for request in stall.requests] == ["GET", "POST"]


def test_a_paged_listing_is_read_to_its_end_or_to_the_page_that_fails(stall):
    items = [item(f"{stall.url}/{n}") for n in range(5)]

    def page(handler, total=5):
        offset = int(parse_qs(urlsplit(handler.path).query).get("offset", ["0"])[0])
        body = {"items": items[offset : offset + 2], "pagination": {"total": total}}
        return (200, {}, body) if offset < 5 else (500, {}, b"")

    stall.routes["/all"], stall.routes["/cut"] = page, lambda handler: page(handler, total=9)
    assert [r.url for r in run(f"{stall.url}/all").results] == [i["resource"] for i in items]
    assert outcomes(run(f"{stall.url}/cut")) == [("PASS",)] * 5 + [("FAIL", "bad-entry")]
    assert run(f"{stall.url}/all", limit=3).total == 3
    stuck = stall.answer("/stuck", 200, {"items": items[:2], "pagination": {"total": 99}})
    assert run(stuck).total == 2


def test_an_endpoint_given_as_a_listing_points_to_preflight(stall):
    with pytest.raises(InputError, match="guard402 preflight"):
        run(f"{stall.url}/data")


def test_a_real_page_agrees_with_sellers_who_serve_what_they_list(stall):
    page = json.loads(shared_file("data/bazaar_page.json").read_text("utf-8"))
    for number, listed in enumerate(page["items"]):
        listed["resource"] = stall.sell(f"/{number}", *listed["accepts"])
    report = run(page)
    assert (len(report.results), report.differences) == (50, {})
    assert not {"listing", "bad-entry"} & set(report.problems)


def test_both_limits_are_filled_and_never_passed():
    running, peaks, lock = Counter(), Counter(), threading.Lock()
    full = threading.Event()

    def work(origin):
        with lock:
            running.update([origin, "all"])
            peaks.update(running - peaks)
            if running["all"] == 5:
                full.set()
        assert full.wait(30)
        time.sleep(0.002)
        with lock:
            running.subtract([origin, "all"])
        return origin

    jobs = ["a"] * 20 + ["b"] * 5 + ["c"] * 5
    assert sorted(fan_out(jobs, work, str, concurrency=5, per_origin=2)) == list(enumerate(jobs))
    assert (peaks.pop("all"), max(peaks.values())) == (5, 2)


def test_an_interrupt_keeps_the_results_so_far(stall):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(ScanInterrupted) as stop:
        run([f"{stall.url}/{n}" for n in range(50)], per_origin=1, on_progress=interrupt)
    report = stop.value.report
    assert (len(report.results), report.total, report.verdict) == (3, 50, "INCONCLUSIVE")
    assert len(stall.requests) == 3


def test_the_async_form_scans_and_stops_when_cancelled(stall):
    urls, cancelled = [f"{stall.url}/{n}" for n in range(50)], threading.Event()
    assert asyncio.run(ascan(urls[:2], allow_private=True)).verdict == "PASS"

    async def cancel_after_one():
        def hold(done, total):
            if done == 1:
                loop.call_soon_threadsafe(task.cancel)
                cancelled.wait(30)

        loop = asyncio.get_running_loop()
        task = loop.create_task(ascan(urls, allow_private=True, per_origin=1, on_progress=hold))
        await asyncio.wait([task])
        cancelled.set()
        await asyncio.sleep(0.3)

    asyncio.run(cancel_after_one())
    assert len(stall.requests) <= 2 + 2
