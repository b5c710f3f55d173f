"""A clock that is set back frees no budget, buys nothing twice, and blocks nothing for long."""

import httpx
import pytest

from tests.fixtures import on_both_stores
from tests.purchase.retries import DAY, WINDOW, call, lost, rejected
from tests.shop import URL

YEAR = 400 * DAY
VALIDITY = 600  # the default max_validity

by_any_step = pytest.mark.parametrize("seconds", [30, 3600, YEAR])
each_budget = pytest.mark.parametrize(
    ("setting", "span", "code"),
    [
        ("per_hour", 3600, "budget"),
        ("per_day", DAY, "budget"),
        ("per_host", DAY, "budget"),
        ("undelivered_per_host", DAY, "undelivered-cap"),
    ],
)


@by_any_step
def test_it_frees_no_budget(make_guard, shop, clock, seconds):
    guard = make_guard(per_day="0.02", per_hour="0.02")
    shop.client(guard).get(URL)
    clock.advance(-seconds)
    shop.client(guard).get(URL)
    assert shop.refusal(guard).code == "budget"


@by_any_step
def test_a_retry_is_still_the_same_purchase(guard, shop, clock, seconds):
    shop.answers = [httpx.Response(502)]
    shop.client(guard).get(URL)
    clock.advance(-seconds)
    assert shop.client(guard).get(URL).text == "content"
    assert shop.nonces == {guard.payments()[0].nonce}


@by_any_step
def test_the_rate_limit_lasts_a_minute_and_not_until_the_clock_catches_up(
    make_guard, shop, clock, seconds
):
    guard = make_guard(payments_per_minute=1)
    shop.client(guard).get(URL)
    clock.advance(-seconds + 120)
    assert shop.client(guard).get(URL).text == "content"
    assert shop.refusal(guard).code == "rate-limit"


@on_both_stores
@by_any_step
@pytest.mark.parametrize("status", [402, 409])
def test_a_rejected_purchase_blocks_its_request_for_one_window(guard, shop, clock, seconds, status):
    shop.answers = [lost(), rejected(status), rejected(status)]
    call(shop, guard)
    clock.advance(-seconds)
    for wait in (WINDOW - 10, 20):
        assert call(shop, guard) != 200
        clock.advance(wait)
    assert (call(shop, guard), len(shop.nonces)) == (200, 2)


@on_both_stores
def test_failing_retries_keep_a_purchase_open_for_four_windows_at_most(guard, shop, clock):
    shop.answers = [lost() for _ in range(6)]
    call(shop, guard)
    clock.advance(-YEAR)
    for _ in range(5):
        call(shop, guard)
        clock.advance(WINDOW * 0.9)
    assert len(shop.nonces) == 1
    assert (call(shop, guard), len(shop.nonces)) == (200, 2)


@on_both_stores
@each_budget
def test_a_budget_is_full_for_one_window(make_guard, shop, clock, setting, span, code):
    guard = make_guard(**{setting: "0.01"})
    shop.answers = [lost(), lost()]
    call(shop, guard, f"{URL}?ahead")
    clock.advance(-YEAR)
    for wait in (span - 10, 20 + VALIDITY):
        assert call(shop, guard) == code
        clock.advance(wait)
    assert [call(shop, guard), call(shop, guard, f"{URL}?more")] == [502, code]


@on_both_stores
@each_budget
def test_setting_it_back_and_right_again_frees_nothing(
    make_guard, shop, clock, setting, span, code
):
    guard = make_guard(**{setting: "0.01"})
    shop.answers = [lost()]
    call(shop, guard, f"{URL}?first")
    for step in (-YEAR, YEAR, -30, -YEAR, -YEAR, 2 * YEAR + 30):
        clock.advance(step)
        assert call(shop, guard) == code


@on_both_stores
def test_a_second_correction_blocks_for_one_window_too(make_guard, shop, clock):
    guard = make_guard(per_day="0.01")
    call(shop, guard)
    for _ in range(2):
        clock.advance(-YEAR)
        assert call(shop, guard) == "budget"
    clock.advance(DAY + VALIDITY + 10)
    assert call(shop, guard) == 200


def test_a_runs_budget_is_never_freed(guard, shop, clock):
    run = guard.run("job", budget="0.01")
    call(shop, run)
    for step in (-YEAR, 3 * DAY):
        clock.advance(step)
        assert call(shop, run) == "budget"
