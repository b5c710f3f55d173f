import asyncio
import hashlib
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from guard402 import PaymentRefused
from guard402.model.networks import SOLANA_MAINNET
from guard402.model.probes import PaymentTerms, ProbedTerms
from guard402.sellers.check import acheck, check
from guard402.sellers.stability import summarise
from tests import stalls
from tests.fixtures import on_both_stores
from tests.shop import OTHER_PAYEE, PAYEE, POLYGON, USDC, challenge, option, v1_option

stall = stalls.stall

DAY = 86_400
MINT = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
SOLANA_PAYEE = "4Nd1mBQtrMJVYVfKf2PJy9NZUZdTAsp7D4xWLs4gDB4T"


def run(url, **options):
    return check(url, allow_private=True, **options)


def outcome(result):
    return result.verdict, result.reason_code, result.confidence


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_the_published_hash_of_real_terms_is_reproduced(stall):
    url = stall.sell("/data", option(1000, payTo="0xf567cfe0fdb87a1d6ca330e3f30f0d3da0f7cb98"))
    published = "6ddcc14caebdf8cf0f7eb183c0916b2dc2d36500875d99d039c81e4ea5f2844e"
    assert run(url).payment_terms_sha256 == published
    assert asyncio.run(acheck(url, allow_private=True)).payment_terms_sha256 == published


def test_the_hash_keeps_a_slug_and_the_case_of_base58(stall):
    url = stall.answer("/v1", 402, {"x402Version": 1, "accepts": [v1_option()]})
    assert run(url).payment_terms_sha256 == sha256(f"base|{USDC.lower()}|10000|{PAYEE}")
    solana = option(
        network=SOLANA_MAINNET, asset=MINT, payTo=SOLANA_PAYEE, extra={"feePayer": MINT}
    )
    terms = f"{SOLANA_MAINNET.lower()}|{MINT}|10000|{SOLANA_PAYEE}"
    assert run(stall.sell("/sol", solana)).payment_terms_sha256 == sha256(terms)


@pytest.mark.parametrize(
    ("offer", "claims", "expected"),
    [
        (option(10_100), {"claimed_price": "0.01"}, ("pay", "price_ok", "high")),
        (option(9_900), {"claimed_price": "0.01"}, ("pay", "price_ok", "high")),
        (option(10_101), {"claimed_price": "0.01"}, ("skip", "price_mismatch", "high")),
        (option(9_899), {"claimed_price": "0.01"}, ("pay", "price_below_listing", "high")),
        (option(5_000_000), {}, ("pay", "price_ok", "medium")),
        (option(), {"network": "polygon"}, ("skip", "network_mismatch", "high")),
        (option(), {"network": "polygon", "claimed_price": 0}, ("skip", "price_mismatch", "high")),
        (option(), {"pay_to": OTHER_PAYEE}, ("skip", "pay_to_mismatch", "high")),
        (option(network="cosmos:hub"), {}, ("skip", "network_unsupported", "high")),
        (option(asset=OTHER_PAYEE), {}, ("skip", "asset_not_usdc", "high")),
        (option(extra={"name": "USDC", "version": "2"}), {}, ("skip", "bad_challenge", "medium")),
        ("nonsense", {}, ("skip", "bad_challenge", "medium")),
    ],
)
def test_verdicts_on_a_challenge(stall, offer, claims, expected):
    result = run(stall.sell("/data", offer), **claims)
    assert outcome(result) == expected
    assert (result.payment is None) == (result.payment_terms_sha256 is None) == ("skip" in expected)


@pytest.mark.parametrize(
    ("status", "headers", "expected"),
    [
        (200, {}, ("skip", "no_paywall", "medium")),
        (200, {"x_free_trial": "false"}, ("skip", "no_paywall", "medium")),
        (500, {"x_free_trial_remaining": "3"}, ("recheck", "free_trial_active", "low")),
        (503, {}, ("recheck", "server_error", "low")),
        (429, {}, ("recheck", "rate_limited", "low")),
        (403, {"cf_mitigated": "challenge"}, ("recheck", "waf_challenge", "low")),
        (405, {}, ("skip", "no_paywall", "medium")),
        (402, {"payment_required": "!"}, ("skip", "bad_challenge", "medium")),
    ],
)
def test_verdicts_without_one(stall, status, headers, expected):
    result = run(stall.answer("/data", status, **headers))
    assert (outcome(result), result.quality) == (expected, "quality_bad_status")
    assert [request.command for request in stall.requests] == ["GET"]


def test_an_unsafe_address_is_skipped_unasked(stall):
    result = check(stall.url)
    assert outcome(result) == ("skip", "ssrf_blocked", "high")
    assert (result.quality, stall.requests) == ("quality_unreachable", [])


def test_the_claims_are_held_against_the_option_that_would_be_paid(stall):
    url = stall.sell("/data", option(900_000, payTo=OTHER_PAYEE, **POLYGON), option())
    result = run(url, claimed_price="0.01")
    assert (result.verdict, result.payment.option, result.pay_to) == ("pay", 1, PAYEE)
    assert run(url, claimed_price="0.01", network="polygon").reason_code == "price_mismatch"
    assert run(url, network="base", pay_to=OTHER_PAYEE).reason_code == "pay_to_mismatch"


@pytest.mark.parametrize(
    ("changes", "source", "expected"),
    [
        ({}, "maxTimeoutSeconds", timedelta(seconds=300)),
        ({"maxTimeoutSeconds": None}, "default_60s", timedelta(seconds=60)),
        ({"validBefore": 1893456000}, "validBefore", datetime(2030, 1, 1, tzinfo=UTC)),
        (
            {"validBefore": "2030-01-01T01:00:00+01:00"},
            "validBefore",
            datetime(2030, 1, 1, tzinfo=UTC),
        ),
        (
            {"maxTimeoutSeconds": 1e300},
            "maxTimeoutSeconds",
            datetime.max.replace(microsecond=0, tzinfo=UTC),
        ),
    ],
)
def test_the_deadline(stall, changes, source, expected):
    result = run(stall.sell("/data", option(**changes)))
    if isinstance(expected, timedelta):
        expected += result.probed_at.replace(microsecond=0)
    assert (result.payment.deadline, result.payment.deadline_source) == (expected, source)


@pytest.mark.parametrize(
    ("output", "quality"),
    [
        ({"example": {"n": 1}}, "quality_ok"),  # `minimum` is not about shape
        ({"example": {"n": "one"}}, "quality_schema_mismatch"),
        ({"type": "json"}, "quality_unverified"),
    ],
)
def test_quality_compares_the_sellers_example_with_its_schema(stall, output, quality):
    example = {"properties": {"n": {"type": "integer", "minimum": 5}}}
    schema = {"properties": {"output": {"properties": {"example": example}}}}
    extensions = {"bazaar": {"info": {"output": output}, "schema": schema}}
    result = run(stall.sell("/data", extensions=extensions))
    assert (result.verdict, result.quality) == ("pay", quality)


def test_a_challenge_in_an_unlabelled_body_has_a_bad_content_type(stall):
    assert run(stall.answer("/a", 402, challenge())).quality == "quality_bad_content_type"
    labelled = stall.answer("/b", 402, challenge(), content_type="application/problem+json; v=1")
    assert run(labelled).quality == "quality_unverified"


@on_both_stores
def test_history_follows_one_request_through_its_spellings(stall, store):
    run = partial(check, allow_private=True, store=store)
    first = run(f"{stall.sell('/data')}?a=1&b=2", claimed_price="0.01")
    assert (first.history.observations, first.history.drift, first.pay_to_changed) == (
        1,
        None,
        None,
    )
    assert run(f"{stall.answer('/data', 503)}?a=1&b=2").history.stable_since is None
    same = run(f"{stall.sell('/data/')}?b=2&&a=1#top")
    assert (same.history.observations, same.history.drift, same.pay_to_changed) == (3, False, False)
    moved = run(f"{stall.sell('/data', option(payTo=OTHER_PAYEE))}?a=1&b=2", claimed_price="0.01")
    assert (moved.history.drift, moved.pay_to_changed, moved.confidence) == (True, True, "medium")
    assert run(f"{stall.url}/data?a=2").history.observations == 1


def test_stability_is_the_current_unbroken_run():
    old, new = (PaymentTerms("eip155:8453", USDC, PAYEE, amount) for amount in "12")
    days = [(9.9, (new,)), (8, ()), (7, (new,)), (5, (old,)), (1, (new,))]
    summary = summarise([ProbedTerms(day * DAY, terms) for day, terms in days], "eip155:8453")
    assert summary.to_json() == {
        "observations": 5,
        "stable_for_days": 2,
        "stable_since": "1970-01-08T00:00:00Z",
        "last_changed": "1970-01-08T00:00:00Z",
        "drift": False,
    }


def test_the_record_is_bounded_and_holds_no_query(stall, tmp_path, monkeypatch):
    monkeypatch.setattr("guard402.model.limits.OBSERVATIONS_PER_ENDPOINT", 3)
    for n in range(5):
        run(f"{stall.url}/data?key=hunter{n}", store=tmp_path / "store")
    with closing(sqlite3.connect(tmp_path / "store")) as store:
        rows = store.execute("SELECT * FROM observations").fetchall()
    assert (len(rows), "hunter" in str(rows)) == (3, False)


def test_a_probe_neither_sets_nor_moves_a_baseline(stall, guard, shop):
    url, client = f"{stall.url}/data", shop.client(guard)
    run(stall.sell("/data", option(90_000)))
    assert client.get(url).status_code == 200  # The baseline is this price, and not the probe's.
    run(stall.sell("/data", option(90_000)))
    shop.sell(option(90_000))
    with pytest.raises(PaymentRefused, match="price-rise"):
        client.get(url)


def test_a_store_that_cannot_be_written_costs_only_the_history(stall, tmp_path, caplog):
    (tmp_path / "file").write_text("not a folder")
    result = run(stall.url, store=tmp_path / "file" / "store")
    assert (result.verdict, result.history) == ("pay", None)
    assert "no history" in caplog.text
