"""One challenge is checked afresh whenever anything else that the checks rest on differs."""

from guard402 import HostPolicy
from tests.shop import URL, challenge, option, paywall

BODY_SCHEMA = {"type": "object", "required": ["city"]}


def test_a_stricter_guard_is_not_given_anothers_verdict(make_guard, shop):
    shop.client(make_guard()).get(URL)
    assert shop.refusal(make_guard(per_payment="0.001")).code == "price-cap"


def test_a_host_setting_that_is_added_later_applies(guard, shop):
    shop.client(guard).get(URL)
    guard.policy.hosts["shop.test"] = HostPolicy(max_price="0.001")
    assert shop.refusal(guard).code == "price-cap"


def test_the_same_challenge_for_another_url_is_noticed(guard, shop, alerts):
    shop.ask = lambda request: paywall(challenge())
    shop.client(guard).get(URL)
    assert alerts == []
    shop.client(guard).get(f"{URL}/other")
    assert [alert.code for alert in alerts] == ["resource-url"]


def test_another_body_is_held_to_the_declaration(guard, shop):
    declared = {"type": "http", "method": "POST", "bodyType": "json", "body": {"city": "Oslo"}}
    schema = {"properties": {"input": {"properties": {"body": BODY_SCHEMA}}}}
    shop.fields = {"extensions": {"bazaar": {"info": {"input": declared}, "schema": schema}}}
    shop.sell(option(extra={"name": "USD Coin", "version": "2", "paymentFlow": "upfront"}))
    shop.client(guard).post(URL, json={"city": "Lima"})
    assert shop.refusal(guard, method="POST", json={"town": "Lima"}).code == "bazaar-request"
