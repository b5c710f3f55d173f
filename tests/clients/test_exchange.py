import gzip
import json
import pickle
import zlib

import httpx
import pytest
import respx

from guard402 import GuardError, GuardTransport, PaymentRefused, payment_of
from tests.shop import URL, challenge, encode, option, paywall, receipt, v1_option

MIB = 1024 * 1024


def raw(content, status=402, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return httpx.Response(status, headers=headers, stream=httpx.ByteStream(content))


def test_a_free_request_touches_no_store(connect, guard, home):
    response = connect(guard, lambda request: httpx.Response(200, text="free")).get(URL)
    assert (response.text, payment_of(response), home.exists()) == ("free", None, False)


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (b"", {"www_authenticate": 'L402 macaroon="m", invoice="lnbc1"'}),
        (b'{"error": "out of credits"}', {"content_type": "application/json"}),
        (b"<html>" + b"x" * 2 * MIB, {"content_type": "text/html"}),
    ],
    ids=["L402", "credits", "huge page"],
)
@pytest.mark.parametrize("compress", [False, True])
def test_a_402_that_is_not_x402_passes_through(connect, guard, content, headers, compress):
    encoding = {"content_encoding": "gzip"} if compress else {}
    answer = raw(gzip.compress(content) if compress else content, **headers, **encoding)
    response = connect(guard, lambda request: answer).get(URL)
    assert (response.status_code, response.content) == (402, content)


@pytest.mark.parametrize(
    ("encoding", "squeeze"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_a_compressed_v1_challenge_is_paid_in_v1(connect, guard, shop, encoding, squeeze):
    body = json.dumps({"x402Version": 1, "accepts": [v1_option()]}).encode()
    shop.ask = lambda request: raw(squeeze(body), content_encoding=encoding)
    assert connect(guard, shop).get(URL).text == "content"
    assert "X-PAYMENT" in shop.paid_requests[0].headers
    assert shop.payments[0] | {"payload": None} == {
        "x402Version": 1,
        "scheme": "exact",
        "network": "base",
        "payload": None,
    }


def header_of(size):
    room = size * 3 // 4 - len(json.dumps(challenge(pad="")))
    return paywall(challenge(pad="x" * room))


def body_of(size):
    body = json.dumps(challenge()).encode().ljust(size)
    return raw(gzip.compress(body), content_encoding="gzip")


def nested(depth):
    text = json.dumps(challenge(pad="HERE"))
    return raw(text.replace('"HERE"', "[" * (depth - 1) + "]" * (depth - 1)).encode())


@pytest.mark.parametrize(
    ("build", "limit", "step", "named"),
    [
        (header_of, 64 * 1024, 4, "64 KiB"),
        (body_of, MIB, 1, "1 MiB"),
        (lambda n: paywall(challenge(*[option()] * n)), 64, 1, "limit of 64"),
        (nested, 64, 1, "64 levels"),
    ],
)
def test_a_limit_is_kept_to_the_unit_and_named(guard, shop, build, limit, step, named):
    for size in (limit + step, limit * 10):
        shop.ask = lambda request, size=size: build(size)
        refusal = shop.refusal(guard)
        assert refusal.code == "challenge-limit"
        assert named in str(refusal)
    shop.ask = lambda request: build(limit)
    assert shop.client(guard).get(URL).is_success


def test_a_good_header_beside_an_endless_body_is_paid(guard, shop):
    shop.ask = lambda request: paywall(challenge(), content=iter(lambda: b"x" * 65_536, None))
    assert shop.client(guard).get(URL).is_success


def redirecting(shop):
    shop.answers = [httpx.Response(307, headers=receipt() | {"location": "https://cdn.test/x"})]


def test_a_redirect_never_carries_the_payment(connect, guard, shop):
    """Report 22."""
    redirecting(shop)
    at_cdn = []

    def web(request):
        if request.url.host == "shop.test":
            return shop(request)
        at_cdn.append(request)
        return httpx.Response(200, text="file")

    response = connect(guard, web, follow_redirects=True).get(URL)

    assert (response.text, payment_of(response).delivered) == ("file", True)
    for request in (*at_cdn, response.history[0].request):
        assert not [name for name in request.headers if "payment" in name]


def test_a_paywall_behind_a_paid_redirect_is_refused(connect, guard, shop):
    redirecting(shop)
    with pytest.raises(PaymentRefused) as refusal:
        connect(guard, shop, follow_redirects=True).get(URL)
    assert (refusal.value.code, len(shop.headers)) == ("paid-redirect", 1)
    assert f"$0.01 was sent to shop.test ({guard.payments()[0].id})" in str(refusal.value)


def test_a_request_that_was_redirected_can_be_sent_again(guard, shop):
    redirecting(shop)
    client = shop.client(guard)
    request = client.build_request("GET", URL)
    assert [client.send(request).status_code for _ in range(2)] == [307, 200]


def test_a_paywall_behind_a_free_redirect_is_paid(connect, guard, shop):
    def web(request):
        moved = httpx.Response(302, headers={"location": URL})
        return moved if request.url.path == "/old" else shop(request)

    response = connect(guard, web, follow_redirects=True).get("https://shop.test/old")
    assert payment_of(response).url == URL


@pytest.mark.parametrize(("own", "paid"), [(5, 120), (300, 300), (None, None)])
def test_a_paid_request_waits_longer(connect, guard, shop, own, paid):
    connect(guard, shop, timeout=own).get(URL)
    assert shop.paid_requests[0].extensions["timeout"] == {
        "connect": own,
        "write": own,
        "pool": own,
        "read": paid,
    }


def test_a_request_that_brings_its_own_payment_gets_no_second(guard, shop):
    shop.answers = [paywall(challenge())]
    response = shop.client(guard).get(URL, headers={"PAYMENT-SIGNATURE": encode({})})
    assert (response.status_code, guard.payments()) == (402, [])


@pytest.mark.parametrize(("price", "code"), [(5_000_000, "price-cap"), (1, "payment_rejected")])
def test_on_error_respond_gives_a_402_with_no_challenge(connect, make_guard, shop, price, code):
    shop.sell(option(price))
    shop.answers = [paywall(challenge())]
    response = connect(make_guard(on_error="respond"), shop).get(URL)
    error = response.json()["error"]
    assert (response.status_code, list(error), error["code"]) == (402, ["code", "message"], code)
    assert "PAYMENT-REQUIRED" not in response.headers
    assert (payment_of(response) is None) == (code == "price-cap")


def test_errors_are_outside_httpx_and_survive_a_process_pool(guard, shop):
    shop.sell(option(0))
    refusal = shop.refusal(guard)
    copy = pickle.loads(pickle.dumps(refusal))
    assert isinstance(refusal, GuardError)
    assert not isinstance(refusal, httpx.HTTPError)
    assert (type(copy), str(copy), copy.findings) == (
        PaymentRefused,
        str(refusal),
        refusal.findings,
    )


def test_on_payment_hears_the_outcome_and_cannot_spoil_it(connect, make_guard, shop):
    heard = []

    async def on_payment(payment):
        heard.append(payment)
        raise RuntimeError

    response = connect(make_guard(on_payment=on_payment), shop).get(URL)
    assert (response.text, heard) == ("content", [payment_of(response)])


def test_the_signature_is_committed_before_it_is_sent(make_guard, guard, shop):
    on_record = []
    shop.answers = [lambda _: on_record.extend(make_guard().payments()) or httpx.Response(200)]
    shop.client(guard).get(URL)
    assert {payment.nonce for payment in on_record} == shop.nonces


def test_it_works_over_respx(guard, shop):
    with respx.mock:
        respx.get(URL).mock(side_effect=shop)
        response = httpx.Client(transport=GuardTransport(guard)).get(URL)
    assert payment_of(response).delivered
