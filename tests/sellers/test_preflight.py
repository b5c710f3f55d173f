import asyncio
import hashlib
import json
from collections import Counter

import pytest

from guard402 import Asset
from guard402.model.errors import InputError
from guard402.sellers.preflight import apreflight, preflight
from tests import stalls
from tests.shared import shared_rows
from tests.shop import OTHER_PAYEE, PAYEE, POLYGON, USDC, challenge, encode, option

no_network, stall = stalls.no_network, stalls.stall

REQUEST = {"method": "GET", "path": "/quote", "bodyShape": {"type": "none"}}


def run(target, **options):
    return preflight(target, allow_private=True, **options)


def problems(result):
    return [(f.rule, f.status) for f in result.findings if f.status != "PASS"]


def test_the_official_seller_passes_with_and_without_bazaar(seller, make_seller):
    plain, declared = run(f"{seller.url}/data"), run(f"{seller.url}/search?q=14")
    assert (plain.verdict, declared.verdict) == ("PASS", "PASS")
    assert "bazaar-request" not in [finding.rule for finding in plain.findings]
    assert "bazaar-request" in [finding.rule for finding in declared.findings]
    assert problems(run(f"{seller.url}/search")) == [("bazaar-request", "FAIL")]
    assert run(f"{seller.url}/echo", body="{}").verdict == "PASS"
    assert run(f"{make_seller(version=1).url}/data").verdict == "PASS"
    assert seller.payments == []


def test_the_official_solana_seller_passes(solana_seller):
    assert run(f"{solana_seller.url}/data").verdict == "PASS"


def test_every_real_challenge_gets_a_verdict(no_network):
    verdicts = Counter(preflight(row).verdict for row in shared_rows("data/challenges.jsonl"))
    assert set(verdicts) == {"PASS", "FAIL", "INCONCLUSIVE"}
    assert verdicts.total() == 382


def test_fail_dominates_and_a_sound_option_is_still_payable(stall):
    options = option(), option(network="cosmos:hub"), option(payTo="0x" + "0" * 40)
    result = run(stall.sell("/data", *options))
    assert [summary.verdict for summary in result.options] == ["PASS", "INCONCLUSIVE", "FAIL"]
    assert (result.verdict, result.transport_would_pay) == ("FAIL", True)
    assert run(stall.sell("/data", *options[:2])).verdict == "INCONCLUSIVE"
    assert not run(stall.sell("/data", *options[1:])).transport_would_pay


def test_a_finding_that_all_options_share_is_given_once(stall):
    result = run(stall.sell("/data", *[option()] * 23, url="https://elsewhere.test/"))
    assert problems(result) == [("resource-url", "FAIL")]


@pytest.mark.parametrize(
    ("expected", "verdict"),
    [
        ({"network": "base", "asset": "usdc", "amount": 10_000, "pay_to": PAYEE}, "PASS"),
        ({"price": "$0.01", "asset": USDC.lower()}, "PASS"),
        ({"price": "0.02 USDC", "network": "polygon", "pay_to": OTHER_PAYEE}, "PASS"),
        ({"price": "0.010001"}, "FAIL"),
        ({"amount": "9999"}, "FAIL"),
        ({"network": "solana"}, "FAIL"),
        ({"asset": "USDT"}, "FAIL"),
        ({"network": "base", "pay_to": OTHER_PAYEE}, "FAIL"),  # each is met, by different options
    ],
)
def test_one_option_must_meet_every_expectation(stall, expected, verdict):
    url = stall.sell("/data", option(), option(20_000, payTo=OTHER_PAYEE, **POLYGON))
    assert run(url, **expected).verdict == verdict


def test_a_listed_token_turns_inconclusive_into_pass(stall):
    address = "0x" + "c3" * 20
    url = stall.sell("/data", option(10**16, asset=address))
    assert problems(run(url, price="0.01")) == [
        ("asset", "INCONCLUSIVE"),
        ("expectation", "INCONCLUSIVE"),
    ]
    domain = {"eip712_name": "USD Coin", "eip712_version": "2"}
    token = Asset(network="base", address=address, symbol="X", decimals=18, **domain)
    assert run(url, price="0.01", assets=[token]).verdict == "PASS"


def test_a_405_suggests_post_and_sends_none(stall):
    result = run(stall.answer("/data", 405))
    assert (result.verdict, "-X POST" in result.findings[0].fix) == ("INCONCLUSIVE", True)
    assert [(request.command, request.body) for request in stall.requests] == [("GET", b"")]


def test_a_challenge_on_another_status_fails(stall):
    url = stall.answer("/data", 200, challenge(url=f"{stall.url}/data"))
    assert problems(run(url)) == [("challenge-status", "FAIL")]
    assert not run(url).transport_would_pay


def test_equal_observations_give_equal_evidence_sync_or_async(stall):
    url = stall.sell("/data")
    first, second = run(url), asyncio.run(apreflight(url, allow_private=True))
    assert (first.findings, first.evidence_id) == (second.findings, second.evidence_id)
    header = stall.routes["/data"][1]["PAYMENT-REQUIRED"]
    assert first.challenge_sha256 == hashlib.sha256(header.encode()).hexdigest()
    assert run(f"{url}?a=1").request_sha256 != first.request_sha256
    dearer = run(stall.sell("/data", option(10_001)))
    assert dearer.request_sha256 == first.request_sha256
    assert dearer.evidence_id != first.evidence_id


def test_a_json_request_is_sent_exactly(stall):
    query = [{"name": "z", "value": " a&b"}, {"name": "a", "value": ""}]
    request = REQUEST | {"endpoint": stall.url, "query": query, "method": "get "}
    assert run(request | {"expected": {"displayPrice": "0.01", "payTo": PAYEE}}).verdict == "PASS"
    assert stall.requests[0].path == "/quote?z=%20a%26b&a="
    assert run(request | {"expected": {"amount": "5000"}}).verdict == "FAIL"


@pytest.mark.parametrize(
    "change",
    [
        {"headers": {}},
        {"method": "POST"},
        {"endpoint": "https://shop.test/api"},
        {"endpoint": "https://me@shop.test"},
        *({"path": path} for path in ("quote", "/a/../b", "/%2e%2E/b", "//b", "/a?b", "/a#b")),
        {"path": "/" + "a" * 1024},
        {"bodyShape": {"type": "json"}},
        {"query": [{"name": "a", "value": "1"}] * 2},
        {"query": [{"name": str(n), "value": ""} for n in range(17)]},
        {"query": [{"name": "a", "value": "v" * 129}]},
        {"expected": {"price": "1"}},
        {"expected": {"amount": "0.01"}},
    ],
)
def test_a_json_request_outside_the_contract_is_bad_input(no_network, change):
    with pytest.raises(InputError):
        preflight(REQUEST | {"endpoint": "https://shop.test"} | change)


@pytest.mark.parametrize(
    "capture",
    [
        {"status": 402, "body": None, "payment_required_header": encode(challenge())},
        {"body": challenge()},
        {"status": "402", "body": challenge()},
        {"body": json.dumps(challenge()), "payment_required_header": None},
        challenge(),
    ],
)
def test_a_saved_capture_is_judged_without_the_network(no_network, tmp_path, home, capture):
    file = tmp_path / "capture.json"
    file.write_text(json.dumps(capture, indent=1), encoding="utf-8-sig", newline="\r\n")
    result = preflight(file, price="0.01")
    assert (result.verdict, result.requests, home.exists()) == ("PASS", 0, False)


def test_a_string_never_names_a_file(tmp_path):
    (tmp_path / "capture.json").write_text(json.dumps({"body": challenge()}))
    with pytest.raises(InputError, match="not a URL"):
        preflight(str(tmp_path / "capture.json"))
