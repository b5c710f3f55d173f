import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard402.dialects.challenge import from_capture, read_challenge
from guard402.model.assets import AssetTable
from guard402.model.errors import ChallengeError
from guard402.model.request import describe_request
from guard402.policy.rules import check_option
from guard402.schemes.registry import SCHEMES
from tests.shop import URL, USDC, challenge, encode, option, v1_option

# These characters put + and / in the base64, and the length needs padding.
AWKWARD = json.dumps(challenge(error="???>>>~~~x")).encode()


@pytest.mark.parametrize(
    "header",
    [
        base64.b64encode(AWKWARD),
        base64.urlsafe_b64encode(AWKWARD),
        base64.urlsafe_b64encode(AWKWARD).rstrip(b"="),
        base64.b64encode(b"\xef\xbb\xbf" + AWKWARD),
        base64.encodebytes(AWKWARD),
    ],
)
def test_every_spelling_of_a_header_reads_alike(header):
    assert read_challenge(header.decode(), None).document == json.loads(AWKWARD)


def test_a_v1_body_with_a_bom_and_a_slug():
    body = json.dumps({"x402Version": 1, "accepts": [v1_option(5)]}).encode("utf-8-sig")
    read = read_challenge(None, body)
    assert (read.version, read.options[0].network, read.options[0].amount) == (1, "eip155:8453", 5)


def test_a_caip19_asset_is_read_as_its_address():
    read = read_challenge(encode(challenge(option(asset=f"eip155:8453/erc20:{USDC}"))), None)
    assert read.options[0].asset == USDC


def test_a_broken_header_beside_a_good_body_uses_the_body():
    assert read_challenge("%%%", json.dumps(challenge()).encode()).options[0].amount == 10_000


@pytest.mark.parametrize(
    "body", [b"", b"out of credits", b"null", b'{"accepts": ["visa"]}', b"<p>accepts</p>"]
)
def test_other_bodies_are_not_x402(body):
    assert read_challenge(None, body) is None


@pytest.mark.parametrize(
    "header",
    ["%%%", encode([1]), encode({}), encode(challenge(x402Version=3)), encode(challenge(n=1e999))],
)
def test_an_unreadable_header_is_an_error(header):
    with pytest.raises(ChallengeError) as error:
        read_challenge(header, b"{}")
    assert error.value.code == "challenge-unreadable"


def test_a_capture_keeps_the_terms_and_drops_the_rest_of_the_body():
    body = challenge(echo={"authorization": "secret"})
    capture = read_challenge(None, json.dumps(body).encode()).to_capture()
    assert "secret" not in json.dumps(capture)
    assert from_capture(capture).options[0].raw == option()


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(option())), values), values)
def test_a_mangled_option_does_not_sink_a_sound_one(changes, junk):
    read = read_challenge(encode(challenge(option() | changes, junk, option())), None)
    request = describe_request("GET", URL)
    findings = [check_option(read, entry, AssetTable(), request, SCHEMES) for entry in read.options]
    assert any(finding.blocking for finding in findings[1])
    assert {finding.status for finding in findings[2]} == {"PASS"}
