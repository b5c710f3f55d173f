import logging
from decimal import Decimal

import pytest

from guard402 import GuardError
from tests.fixtures import on_both_stores
from tests.shop import OTHER_PAYEE, PAYEE, POLYGON, URL, option

pytestmark = on_both_stores

THIRD_PAYEE = "0x" + "c3" * 20


@pytest.fixture
def buy(guard, shop):
    """buy(*options, url=, body=): sets the seller's terms, and expects to pay them."""

    def buy(*options, url=URL, body=None):
        shop.sell(*options)
        assert shop.client(guard).request("POST" if body else "GET", url, content=body).is_success

    return buy


def codes(alerts):
    return [alert.code for alert in alerts]


def test_a_price_rise_is_held_until_it_is_approved(guard, shop, buy, alerts):
    buy(option(10_000))
    shop.sell(option(500_000))

    refusal = shop.refusal(guard)

    assert str(refusal).splitlines()[:2] == [
        "Refused to pay shop.test/data: the price rose from $0.01 to $0.50 (price-rise).",
        f"Nothing was signed. To accept these terms: guard402 approve {refusal.decision.id}",
    ]
    assert 'policy.hosts."shop.test".priced_by_request' in str(refusal)
    assert shop.refusal(guard).decision.id == refusal.decision.id
    assert [(alert.code, alert.hold_id) for alert in alerts] == [
        ("price-rise", refusal.decision.id)
    ]
    assert (alerts[0].fields["amount"], alerts[0].fields["payTo"]) == ("CHANGED", "SAME")
    assert guard.holds() == [refusal.decision]
    guard.approve(refusal.decision.id)
    buy(option(500_000))
    assert guard.holds() == []


@pytest.mark.parametrize("changed", [option(600_000), option(500_000, payTo=OTHER_PAYEE)])
def test_an_approval_does_not_cover_other_terms(guard, shop, buy, changed):
    """Reports 10 and 11."""
    buy(option(10_000))
    shop.sell(option(500_000))
    guard.approve(shop.refusal(guard).decision.id)
    shop.sell(changed)
    assert shop.refusal(guard).decision.verdict == "hold"


def test_exactly_one_percent_passes(guard, shop, buy):
    buy(option(10_000))
    buy(option(10_100))
    shop.sell(option(10_101))
    assert shop.refusal(guard).code == "price-rise"


def test_a_price_cannot_creep(guard, shop, buy):
    buy(option(100_000))
    buy(option(100_900))
    shop.sell(option(101_808))
    assert "from $0.10 to $0.101808" in str(shop.refusal(guard))


@pytest.mark.parametrize("last", ["?q=new", "?q=3"])
def test_a_price_cannot_creep_through_new_requests(guard, shop, buy, last):
    for n, price in enumerate([100_000, 100_000, 100_000, 100_900]):
        buy(option(price), url=f"{URL}?q={n}")
    shop.sell(option(101_808))
    assert shop.refusal(guard, URL + last).code == "price-rise"


def test_a_fall_is_one_alert_and_leaves_the_baseline(buy, alerts):
    for price in (10_000, 5000, 5000, 10_000):
        buy(option(price))
    assert [alert.message for alert in alerts] == ["the price fell from $0.01 to $0.005"]


def test_another_network_hides_no_rise(guard, shop, buy):
    buy(option(10_000))
    shop.sell(option(90_000, **POLYGON))
    assert shop.refusal(guard).code == "price-rise"


def test_a_held_option_does_not_fall_through(guard, shop, buy):
    buy(option(), option(**POLYGON))
    shop.sell(option(payTo=OTHER_PAYEE), option(**POLYGON))
    assert shop.refusal(guard).code == "payee-change"


def test_an_unacceptable_quote_sets_no_baseline(guard, shop, buy):
    shop.sell(option(5_000_000, payTo=OTHER_PAYEE))
    assert shop.refusal(guard).code == "price-cap"
    buy(option())
    shop.sell(option(20_000))
    assert shop.refusal(guard).code == "price-rise"


def test_two_requests_at_one_price_are_not_yet_a_pattern(buy):
    for n, price in enumerate([10_000, 10_000, 90_000]):
        buy(option(price), url=f"{URL}?q={n}")


def test_a_larger_body_may_cost_more(guard, shop, buy, alerts):
    """Report 13."""
    for body in (b"aa", b"bb", b"cc"):
        buy(option(10_000), body=body)
    shop.sell(option(90_000))
    assert shop.refusal(guard, method="POST", content=b"dd").code == "price-rise"

    buy(option(90_000), body=b"much longer")
    buy(option(200_000), body=b"ee")

    assert codes(alerts) == ["price-rise", "price-change"]
    assert shop.refusal(guard, method="POST", content=b"aa").code == "price-rise"


def test_one_approval_reprices_an_endpoint_with_one_price(guard, shop, buy):
    for n in range(3):
        buy(option(10_000), url=f"{URL}?q={n}")
    shop.sell(option(20_000))
    guard.approve(shop.refusal(guard, f"{URL}?q=0").decision.id)
    for n in range(5):
        buy(option(20_000), url=f"{URL}?q={n}")


def test_a_swapped_payee_is_held_and_names_the_setting(guard, make_guard, shop, buy):
    """Reports 18 and 19."""
    buy(option())
    shop.sell(option(payTo=OTHER_PAYEE))
    refusal = shop.refusal(guard, f"{URL}?another=request")
    assert f"from {PAYEE} to {OTHER_PAYEE} (payee-change)" in str(refusal).lower()
    assert 'policy.hosts."shop.test".rotating_payee' in str(refusal)

    assert (
        shop.client(make_guard(hosts={"shop.test": {"rotating_payee": True}})).get(URL).is_success
    )
    assert shop.refusal(guard).code == "payee-change"


def test_priced_by_request_turns_a_rise_into_an_alert(make_guard, shop, buy, alerts):
    buy(option())
    shop.sell(option(90_000))
    shop.client(make_guard(hosts={"shop.test": {"priced_by_request": True}})).get(URL)
    assert codes(alerts) == ["price-change"]


def test_any_payee_of_the_first_quote_may_be_signed_for(buy):
    buy(option(), option(20_000, payTo=OTHER_PAYEE))
    buy(option(payTo=OTHER_PAYEE))


def test_a_payee_cannot_slip_in_through_an_unsigned_option(guard, shop, buy, alerts):
    buy(option(), option(**POLYGON))
    buy(option(), option(**POLYGON, payTo=OTHER_PAYEE))
    assert codes(alerts) == ["new-payee"]
    shop.sell(option(**POLYGON, payTo=OTHER_PAYEE))
    assert shop.refusal(guard).code == "payee-change"


def test_a_marketplace_gets_alerts(buy, alerts):
    for n, payee in enumerate([PAYEE, PAYEE, OTHER_PAYEE, PAYEE, THIRD_PAYEE]):
        buy(option(payTo=payee), url=f"{URL}/{n}")
    assert codes(alerts) == ["new-payee", "new-payee"]


def test_three_endpoints_with_one_payee_hold_a_fourth_with_another(guard, shop, buy):
    for n in range(3):
        buy(option(), url=f"{URL}/{n}")
    shop.sell(option(payTo=OTHER_PAYEE))
    shop.refusal(guard, f"{URL}/new")
    guard.approve(shop.refusal(guard, f"{URL}/new").decision.id)
    buy(option(payTo=OTHER_PAYEE), url=f"{URL}/new")


def test_the_alert_comes_before_the_signature(make_guard, shop, buy):
    buy(option())
    signed_by_then = []
    guard = make_guard(on_alert=lambda alert: signed_by_then.append(len(guard.payments())))
    shop.sell(option(maxTimeoutSeconds=60))
    shop.client(guard).get(URL)
    assert signed_by_then == [1]


def test_logs_and_alerts_leave_out_the_query(guard, shop, buy, alerts, caplog):
    caplog.set_level(logging.DEBUG, "guard402")
    buy(option(), url=f"{URL}?key=s3cret")
    shop.sell(option(90_000))
    refusal = shop.refusal(guard, f"{URL}?key=s3cret")
    logged = [record.getMessage() for record in caplog.records if record.name == "guard402"]
    assert any("price-rise" in line for line in logged)
    assert "s3cret" not in repr([logged, alerts, str(refusal), guard.payments(), guard.holds()])


async def agrees_later(decision):
    return True


@pytest.mark.parametrize(
    "approver", [lambda decision: decision.usd == Decimal("0.09"), agrees_later]
)
def test_the_approver_moves_the_baseline(connect, make_guard, shop, buy, approver):
    buy(option())
    shop.sell(option(90_000))
    assert connect(make_guard(approver=approver), shop).get(URL).is_success
    buy(option(90_000))


@pytest.mark.parametrize("approver", [lambda d: False, lambda d: "no", lambda d: 1 / 0])
def test_anything_but_true_is_a_no(make_guard, shop, approver):
    assert shop.refusal(make_guard(approver=approver, approve_above=0)).code == "approve-above"


def test_an_approval_above_the_line_is_good_for_one_payment(make_guard, shop):
    guard = make_guard(approve_above="0.005")
    guard.approve(shop.refusal(guard).decision.id)
    assert shop.client(guard).get(URL).is_success
    assert shop.refusal(guard).code == "approve-above"


def test_a_budget_cannot_be_approved_away(make_guard, shop):
    asked = []
    guard = make_guard(per_day="0.005", approve_above=0, approver=asked.append)
    assert (shop.refusal(guard).code, asked, guard.holds()) == ("budget", [], [])


def test_a_freeze_while_the_approver_thinks_stops_the_payment(make_guard, shop):
    guard = make_guard(approve_above=0, approver=lambda decision: guard.freeze() or True)
    assert shop.refusal(guard).code == "frozen"


def test_an_unknown_hold_cannot_be_approved(guard):
    with pytest.raises(GuardError, match="No payment is held"):
        guard.approve("d_0")
