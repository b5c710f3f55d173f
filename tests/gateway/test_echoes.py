"""The agent gets content, and never a payment or a sign-in that it could spend."""

import gzip
import json
import zlib
from urllib.parse import quote

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard402.serving.gateway.echoes import Echoes
from tests.gateway.site import payload_of
from tests.shop import encode, sign_in_offer

SIGNATURE = "5a" * 30 + "c3" * 35
HEADER = encode({"x402Version": 2, "payload": {"signature": f"0x{SIGNATURE}"}})
GZIP = [("Content-Encoding", "gzip")]


def echo_of(visit):
    signature = payload_of(visit.payment)["signature"]
    return json.dumps([visit.payment, quote(visit.payment, safe=""), signature, "end"]).encode()


def assert_no_echo(site, *texts):
    [payment] = set(site.payments)
    for text in texts:
        assert payment[-60:-4] not in text
        assert payload_of(payment)["signature"][2:] not in text


def test_payment_headers_cross_in_neither_direction(way_in):
    _, site, client = way_in
    names = ["PAYMENT-SIGNATURE", "X-PAYMENT", "SIGN-IN-WITH-X", "PAYMENT-RESPONSE"]
    names += ["X-PAYMENT-RESPONSE", "PAYMENT-REQUIRED", "X-PAYMENT-REQUIRED", "Guard402-Payment"]
    url = site.route("/", lambda visit: visit.answer(headers=[(name, "theirs") for name in names]))
    answer = client().get(url, headers=dict.fromkeys(names, "the agent's"))
    assert [
        name for name in names if name in answer.headers or name in site.visits[0].headers
    ] == []


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("TRACE", 200), ("GET", 500)])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_echo_in_a_header_or_a_body_is_masked(
    gateway, plain_site, method, status, is_compressed
):
    def parrot(visit):
        body, headers = echo_of(visit), [("X-Seen", f"got {visit.payment}")]
        visit.answer(
            *(
                (gzip.compress(body), status, headers + GZIP)
                if is_compressed
                else (body, status, headers)
            )
        )

    answer = gateway.client().request(method, plain_site.sell("/parrot", parrot))
    assert (answer.status_code, answer.json()[-1]) == (status, "end")
    assert answer.headers["x-seen"].startswith("got ***")
    assert_no_echo(plain_site, answer.text, str(answer.headers))


@pytest.mark.parametrize(
    "reply",
    [
        lambda visit: visit.answer(b'{"error": %b}' % json.dumps(visit.payment).encode(), 402),
        lambda visit: visit.write(f"HTTP/1.1 204 {visit.payment}\r\n\r\n".encode()),
        lambda visit: visit.write(f"{visit.payment}\r\n\r\n".encode()),
    ],
    ids=["rejection", "status line", "not HTTP"],
)
def test_an_echo_in_an_odd_place_is_not_passed_on(gateway, plain_site, reply):
    answer = gateway.client().get(plain_site.sell("/parrot", reply))
    assert plain_site.payments[0][:40] not in answer.text + answer.reason_phrase


def test_an_echo_deep_in_a_compressed_stream_ends_it(gateway, plain_site):
    def parrot(visit):
        packer = zlib.compressobj(wbits=31)
        visit.start_stream(headers=GZIP)
        for part in (b"start ", visit.payment[:-8].encode(), visit.payment[-8:].encode()):
            visit.send_chunk(packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH))

    received = []
    with (
        pytest.raises(httpx.RemoteProtocolError),
        gateway.client().stream("GET", plain_site.sell("/parrot", parrot)) as answer,
    ):
        received.extend(answer.iter_text())
    assert "".join(received) == "start "


def test_paid_content_with_no_echo_stays_compressed(gateway, plain_site):
    packed = gzip.compress(b"content" * 1000)
    url = plain_site.sell("/page", lambda visit: visit.answer(packed, headers=GZIP))
    with gateway.client().stream(
        "GET", url, headers={"Accept-Encoding": "br, gzip;q=0.5"}
    ) as answer:
        assert b"".join(answer.iter_raw()) == packed
    asked = [visit.headers["accept-encoding"] for visit in plain_site.visits]
    assert asked == ["br, gzip;q=0.5", "gzip;q=0.5"]


def test_an_echoed_sign_in_is_masked(make_gateway, make_guard, plain_site):
    url = f"{plain_site.url}/mine"
    offer = sign_in_offer(domain=f"127.0.0.1:{plain_site.port}", uri=url, resources=[url])
    plain_site.sell("/mine", None, extensions=offer)
    paywall = plain_site._routes["/mine"]

    def route(visit):
        sign_in = visit.headers["sign-in-with-x"]
        return visit.answer(f"hello {sign_in}".encode()) if sign_in else paywall(visit)

    answer = make_gateway(make_guard(sign_in=True)).client().get(plain_site.route("/mine", route))
    assert answer.text.strip("=*") == "hello "
    assert "guard402-payment" not in answer.headers


def test_the_signature_of_a_permit_is_masked_too():
    permit = "7b" * 65
    extensions = {"eip2612GasSponsoring": {"info": {"signature": f"0x{permit}"}}}
    header = encode({"payload": {"signature": f"0x{SIGNATURE}"}, "extensions": extensions})
    assert set(Echoes([header]).masked(f"{SIGNATURE}{permit}".encode())) == set(b"*")


PIECES = [HEADER, SIGNATURE, HEADER[:30], SIGNATURE[:9], "5a", "e", " text\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=6), st.lists(st.integers(1, 150), min_size=1))
def test_a_secret_is_masked_however_the_stream_is_cut(pieces, sizes):
    text, echoes, passed, at = "|".join(pieces).encode(), Echoes([HEADER]), b"", 0
    for size in [*sizes, len(text)]:
        passed, at = passed + echoes.feed(text[at : at + size]), at + size
    passed += echoes.held
    assert len(passed) == len(text)
    for given_piece, piece in zip(pieces, passed.decode().split("|"), strict=False):
        if given_piece in (HEADER, SIGNATURE):
            assert set(piece[8:].rstrip("=")) == {"*"}  # Its first few bytes may have gone.
        else:
            assert piece == given_piece


def test_ordinary_text_is_never_held_back():
    assert Echoes([HEADER]).feed(b"the end: e") == b"the end: e"
