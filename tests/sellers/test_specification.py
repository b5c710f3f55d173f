"""`preflight` fails what the official SDKs would reject, and the guard pays it all the same."""

import base64
import json

import httpx
import pytest
from x402.http.x402_http_client_base import x402HTTPClientBase

from guard402 import preflight
from tests import stalls
from tests.shared import shared_rows
from tests.shop import USDC, challenge, encode, option, v1_option

stall = stalls.stall

PADDED = challenge(resource={"url": "https://shop.test/data", "description": "???>>>x"})


def v1(*options, **fields):
    return {"x402Version": 1, "accepts": list(options) or [v1_option()]} | fields


def without(document, name):
    return {key: value for key, value in document.items() if key != name}


def official_sdk_reads(header, body):
    try:
        x402HTTPClientBase().get_payment_required_response(lambda _: header, body)
    except ValueError:
        return False
    return True


def finding(result):
    [found] = [f for f in result.findings if f.rule == "specification"]
    return found


def served(stall, header, body):
    stall.routes["/data"] = 402, {"PAYMENT-REQUIRED": header} if header else {}, body or b"{}"
    return preflight(f"{stall.url}/data", allow_private=True)


SOUND = [
    (encode(challenge()), None),
    (encode(challenge(option(maxAmountRequired="10000"), error=None)), v1()),
    (encode(v1()), None),
    (None, v1()),
]
# The Python SDK cannot decode these.
UNDECODABLE = [
    (encode(challenge(option(maxTimeoutSeconds=None))), None, "maxTimeoutSeconds is missing"),
    (encode(challenge(option(maxTimeoutSeconds=60.5))), None, "not a whole number"),
    (encode(challenge(v1_option(network="eip155:8453"))), None, "other version's name"),
    (encode(challenge(resource="https://shop.test/data")), None, "resource is not an object"),
    (encode(challenge(resource={"description": "x"})), None, "resource.url is missing"),
    (encode(challenge(resource={"url": "x", "tags": [1]})), None, "tags is not a list"),
    (encode(challenge(extensions=[])), None, "extensions is not an object"),
    (encode(challenge(error={"code": 1})), None, "error is not text"),
    (encode(challenge(option(), option(extra=None) | {"extra": None})), None, "[1].extra is null"),
    (encode(PADDED).rstrip("="), None, "padded base64"),
    (base64.urlsafe_b64encode(json.dumps(PADDED).encode()).decode(), None, "padded base64"),
    ("true", v1(), "padded base64"),
    (encode({"price": 1}), v1(), "no `accepts` list"),
    (None, challenge(), "no PAYMENT-REQUIRED header"),
    (None, v1(x402Version="1"), "x402Version is not a whole number"),
    (None, without(v1(), "x402Version"), "x402Version is missing"),
    (None, v1(option(network="base", resource="x")), "maxAmountRequired is missing"),
    (None, v1(v1_option(resource=None)), "resource is missing"),
    (None, v1(v1_option(description=1)), "description is not text"),
]
# It decodes these, and then finds no scheme or token, or the TypeScript SDK's schema refuses them.
UNUSABLE = [
    (encode(challenge(option(network="base"))), None, "CAIP-2"),
    (None, v1(v1_option(network="eip155:8453")), "a name such as base"),
    (encode(challenge(option(asset=f"eip155:8453/erc20:{USDC}"))), None, "CAIP-19"),
    (encode(challenge(option(maxTimeoutSeconds="60"))), None, "not a whole number"),
    (encode(without(challenge(), "x402Version")), None, "x402Version is missing"),
    (encode(without(challenge(), "resource")), None, "resource is missing"),
]


@pytest.mark.parametrize(("header", "body"), SOUND)
def test_what_the_sdk_reads_passes(stall, header, body):
    assert official_sdk_reads(header, body)
    assert finding(served(stall, header, body)).status == "PASS"


@pytest.mark.parametrize(("header", "body", "cause"), UNDECODABLE + UNUSABLE)
def test_a_departure_fails_the_preflight_and_is_still_paid(stall, guard, header, body, cause):
    assert official_sdk_reads(header, body) == ((header, body, cause) in UNUSABLE)
    result = served(stall, header, body)
    assert (result.verdict, result.transport_would_pay) == ("FAIL", True)
    assert cause in finding(result).message
    assert guard.check(httpx.get(f"{stall.url}/data")).verdict == "pay"


def test_real_challenges_that_the_sdk_reads_pass():
    judged = 0
    for row in shared_rows("data/challenges.jsonl"):
        header, body = row.get("payment_required_header"), row.get("body")
        if row["kind"] == "capture" and official_sdk_reads(header, body):
            judged += 1
            result = preflight({"body": body, "payment_required_header": header})
            assert finding(result).status == "PASS", row["id"]
    assert judged


def test_a_malformed_asset_is_called_malformed(stall):
    result = preflight(stall.sell("/data", option(asset=USDC[:-1])), allow_private=True)
    [asset] = [f for f in result.findings if f.rule == "asset"]
    assert (asset.status, "malformed" in asset.message) == ("FAIL", True)
    assert "policy.assets" not in asset.fix
