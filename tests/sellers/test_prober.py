import asyncio
import gzip
import hashlib
import json
import ssl
import time
import tracemalloc
import zlib

import httpx
import pytest
import trustme

from guard402.io.destinations import AddressRefused, Destinations
from guard402.io.pinning import AsyncPinnedTransport, PinnedTransport
from guard402.model.errors import InputError
from guard402.sellers.preflight import preflight
from guard402.sellers.prober import Prober, Target
from tests import stalls
from tests.shop import challenge, encode, v1_option

open_stall, stall = stalls.open_stall, stalls.stall

LOOPBACK = Destinations(allow_private=True, resolver=lambda host: ["127.0.0.1"])


def probe(url, seconds=7, **request):
    return Prober(LOOPBACK, seconds).probe(Target.of(url, **request))


def drip(start):
    """Never ends, and never pauses long enough for a read timeout."""

    def answer(handler):
        handler.wfile.write(start)
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.02)

    return answer


@pytest.mark.parametrize("start", [b"HTTP/1.1 402 X\r\nx-slow: ", b"HTTP/1.1 402 X\r\n\r\n{"])
def test_a_dripping_header_or_body_ends_at_the_deadline(stall, start):
    stall.routes["/"] = drip(start)
    assert probe(stall.url, seconds=0.3).error.rule == "timeout"


def test_a_good_header_is_enough_beside_a_dripping_body(stall):
    header = f"HTTP/1.1 402 X\r\npayment-required: {encode(challenge())}\r\n\r\n"
    stall.routes["/"] = drip(header.encode())
    seen = probe(stall.url, seconds=1)
    assert (seen.challenge.options[0].amount, seen.raw_body) == (10_000, None)


def test_a_compression_bomb_is_inflated_only_up_to_the_limit(stall):
    packer = zlib.compressobj(wbits=31)
    block = packer.compress(b"{" + b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    url = stall.answer("/bomb", 402, block + more * 900, content_encoding="gzip")  # 900 MiB
    probe(stall.url)  # Imports and certificates are loaded before the count.
    tracemalloc.start()
    try:
        seen = probe(url, seconds=30)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen.error.rule == "challenge-limit"
    assert peak < 16 * 2**20


def test_an_endless_body_or_header_is_cut_off(stall):
    def flood(start):
        def answer(handler):
            handler.wfile.write(start)
            while True:
                handler.wfile.write(b"a" * 65536)

        return answer

    stall.routes["/body"] = flood(b"HTTP/1.1 402 X\r\n\r\n{")
    stall.routes["/header"] = flood(b"HTTP/1.1 402 X\r\npayment-required: ")
    seen = probe(f"{stall.url}/body")
    assert (seen.error.rule, seen.bytes_read < 2**21) == ("challenge-limit", True)
    assert probe(f"{stall.url}/header").error.rule == "unreachable"


def test_the_body_hash_is_of_the_bytes_as_they_came(stall):
    v1 = {"x402Version": 1, "accepts": [v1_option(resource=f"{stall.url}/v1")]}
    packed = gzip.compress(json.dumps(v1).encode())
    result = preflight(
        stall.answer("/v1", 402, packed, content_encoding="gzip"), allow_private=True
    )
    assert (result.verdict, result.body_sha256) == ("PASS", hashlib.sha256(packed).hexdigest())


def test_no_cookie_is_kept_and_no_proxy_is_used(stall, monkeypatch):
    with open_stall() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        seen = probe(stall.answer("/old", 302, location="/new", set_cookie="id=1"))
    assert (seen.status, seen.answered.path, proxy.requests) == (402, "/new", [])
    assert "cookie" not in stall.requests[1].headers


@pytest.mark.parametrize(("status", "sent"), [(303, ("GET", b"")), (307, ("POST", b"[1]"))])
def test_a_redirect_keeps_a_post_only_when_it_says_so(stall, status, sent):
    probe(stall.answer("/old", status, location="/new"), body="[1]")
    assert (stall.requests[1].command, stall.requests[1].body) == sent


def test_the_certificate_is_checked_against_the_name_and_not_the_address(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("shop.test").configure_cert(tls)
    with open_stall(tls) as secure:
        named = secure.url.replace("127.0.0.1", "shop.test")
        assert "CERTIFICATE_VERIFY_FAILED" in probe(named).error.message
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert probe(named).status == 402
        assert probe(named.replace("shop", "other")).error.rule == "unreachable"


def test_a_guard_pays_through_the_pinned_transports(stall, guard):
    stall.sell("/data")
    ask = stall.routes["/data"]
    stall.routes["/data"] = lambda h: (200, {}, b"ok") if h.headers["payment-signature"] else ask

    async def fetch():
        async with guard.wrap(
            httpx.AsyncClient(transport=AsyncPinnedTransport(LOOPBACK))
        ) as client:
            return await client.get(f"{stall.url}/data")

    with guard.wrap(httpx.Client(transport=PinnedTransport(LOOPBACK))) as client:
        assert client.get(f"{stall.url}/data").text == asyncio.run(fetch()).text == "ok"
    with pytest.raises(AddressRefused):
        guard.wrap(httpx.Client(transport=PinnedTransport())).get(stall.url)


@pytest.mark.parametrize(
    "request_",
    [
        {"url": "shop.test/data"},
        {"url": "https:///data"},
        {"url": "https://shop.test:99999/"},
        {"url": "https://shop.test/\r\nx: y"},
        {"url": "https://shop.test/", "method": "DELETE"},
        {"url": "https://shop.test/", "method": "GET", "body": "{}"},
    ],
)
def test_a_request_that_is_not_a_probe_is_bad_input(request_):
    with pytest.raises(InputError):
        Target.of(**request_)
