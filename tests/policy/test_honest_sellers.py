"""Oddities that real, honest sellers serve. Each is paid."""

import base64
import json
from contextlib import suppress

import httpx
import pytest

from guard402 import PaymentRefused, payment_of
from tests.shared import shared_rows
from tests.shop import (
    OTHER_PAYEE,
    PAYEE,
    POLYGON,
    URL,
    USDC,
    Shop,
    challenge,
    option,
    paywall,
    v1_option,
)

TAVILY = option("0.016", network="aws:base", asset="iso4217:USD", payTo="urn:x402:see-quote")
GATEWAY = option(1, maxTimeoutSeconds=604_900, extra={"name": "GatewayWalletBatched"})
PERMIT2 = option(1, extra={"assetTransferMethod": "permit2"})
V1 = {"x402Version": 1, "accepts": [v1_option()]}
FLARE = {"network": "flare", "asset": "0xe7cd86e13AC4309349F30B3435a9d337750fC82D"}

ODDITIES = {
    "resource drops the query": paywall(challenge()),
    "resource on another host": paywall(challenge(url="https://www.other.test/data")),
    "resource says http (report 31)": paywall(challenge(url="http://shop.test/data")),
    "resource is a template": paywall(challenge(url="https://shop.test/:name")),
    "resource is a bare name": paywall(challenge(url="data")),
    "resource is no URL at all": paywall(challenge(url="http://[")),
    "header only (report 29)": paywall(challenge(), json={}),
    "v2 header, v1 body": paywall(challenge(), json=V1),
    "body lists fewer options": paywall(challenge(option(), option(9000)), json=V1),
    "null body": paywall(challenge(), content=b"null"),
    "HTML body": paywall(challenge(), html="<h1>Pay</h1>"),
    "v1 body only": httpx.Response(402, json=V1),
    "v1 with no domain": httpx.Response(402, json=V1 | {"accepts": [v1_option(extra=None)]}),
    "v2 body only": httpx.Response(402, json=challenge()),
    "v2 with v1's amount and slug": paywall(challenge(v1_option())),
    "unparseable option (report 28)": paywall(
        challenge(TAVILY, {"network": "lightning"}, option())
    ),
    "no version, batched first (report 30)": paywall({"accepts": [GATEWAY, option()]}),
    "repeated keys": paywall(challenge(PERMIT2, option(payTo=OTHER_PAYEE), option(), option(20))),
    "upper-case payee": paywall(challenge(option(payTo="0x" + "A1" * 20))),
    "lower-case asset": paywall(challenge(option(asset=USDC.lower()))),
    "a week's timeout": paywall(challenge(option(maxTimeoutSeconds=604_900))),
    "Unix time as timeout": paywall(challenge(option(maxTimeoutSeconds=1_790_000_000))),
    "ten seconds": paywall(challenge(option(maxTimeoutSeconds=10))),
    "no timeout": paywall(challenge(option(maxTimeoutSeconds=None))),
    "23 options": paywall(challenge(*[option(network=f"n:{n}") for n in range(22)], option())),
    "20 KiB header (report 27)": paywall(challenge(extensions={"x": {"info": "y" * 15_000}})),
    "long description (report 26)": paywall(challenge(resource={"description": "d" * 501})),
    "half an emoji": paywall(challenge(resource={"url": URL, "description": "\ud83d"})),
    "non-ASCII domain (report 24)": paywall(
        challenge(option(**FLARE, extra={"name": "USD₮0", "version": "1"}))
    ),
}


@pytest.mark.parametrize("name", ODDITIES)
def test_an_oddity_is_paid(guard, shop, name):
    shop.ask = lambda request: ODDITIES[name]
    response = shop.client(guard).get(URL, params={"q": "1"})
    payment = payment_of(response)
    assert (response.text, payment.delivered) == ("content", True)
    assert (payment.expires_at - payment.created_at).total_seconds() <= 600
    assert len(shop.headers[0]) <= 8000


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("resource on another host", "resource-url"),
        ("long description (report 26)", "description-length"),
        ("20 KiB header (report 27)", "header-size"),
    ],
)
def test_an_advisory_is_an_alert_once(guard, shop, alerts, name, code):
    shop.ask = lambda request: ODDITIES[name]
    for _ in range(2):
        shop.client(guard).get(URL)
    assert [alert.code for alert in alerts].count(code) == 1


def test_per_quote_values_order_and_case_are_not_drift(guard, alerts):
    def solana(n):
        extra = {"feePayer": f"payer{n}", "recentBlockhash": f"hash{n}", "memo": f"invoice{n:04}"}
        return option(network="solana", asset="mint", payTo="wallet", extra=extra)

    def base(n, payee):
        extra = {"name": "USD Coin", "version": "2", "quoteToken": f"t{n}"}
        return option(payTo=payee, extra=extra, maxTimeoutSeconds=1_790_000_000 + n)

    Shop(solana(1), base(1, PAYEE)).client(guard).get(URL)
    Shop(base(2, "0x" + "A1" * 20), solana(2)).client(guard).get(URL)
    assert (len(guard.payments()), alerts) == (2, [])


def test_a_new_network_only_informs(guard, shop, alerts):
    shop.client(guard).get(URL)
    shop.sell(option(**POLYGON), option())
    shop.client(guard).get(URL)
    assert [alert.code for alert in alerts] == ["terms-change"]
    assert "on polygon was added" in alerts[0].message


def is_sound_base_usdc(entry):
    amount = entry.get("amount") or entry.get("maxAmountRequired") or ""
    extra = entry.get("extra") or {}
    return (
        (entry.get("scheme"), str(entry.get("asset")).lower()) == ("exact", USDC.lower())
        and entry["network"] in ("base", "eip155:8453")
        and (extra.get("name"), extra.get("version")) == ("USD Coin", "2")
        and extra.get("assetTransferMethod", "eip3009") == "eip3009"
        and amount.isdigit()
        and 0 < int(amount) <= 1_000_000
    )


@pytest.mark.slow
def test_every_real_seller_with_a_sound_offer_is_paid(make_guard, tmp_path):
    sound, paid = set(), set()
    for number, row in enumerate(shared_rows("data/challenges.jsonl")):
        header, body = row["payment_required_header"], row["body"]
        document = json.loads(base64.b64decode(header)) if header else body
        accepts = document.get("accepts", []) if isinstance(document, dict) else []
        if row["url"].startswith("https://") and any(map(is_sound_base_usdc, accepts)):
            sound.add(number)
        shop = Shop()
        shop.ask = lambda request, header=header, body=body: httpx.Response(
            402,
            headers={"PAYMENT-REQUIRED": header} if header else {},
            content=body if isinstance(body, str) else json.dumps(body),
        )
        with make_guard(store=tmp_path / f"{number}.db") as guard, suppress(PaymentRefused):
            if shop.client(guard).request(row["method"] or "GET", row["url"]).is_success:
                paid.add(number)
    assert len(sound) >= 238
    assert sound - paid == set()
