"""What requests and aiohttp have in common, apart from delivery."""

import gzip
import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from guard402 import InputError, PaymentFailed, PaymentRefused, payment_of
from guard402.clients.wrap import OLDEST_RELEASES
from guard402.model import limits
from tests.clients.buyers import content
from tests.clients.sessions import (  # noqa: F401
    LIBRARIES,
    each_session,
    hang_up,
    in_a_loop,
    session_fixture,
    session_of,
    web_fixture,
    wire_errors,
)
from tests.clients.test_cookies import paid_cookies, setting
from tests.clients.test_wrap import serving
from tests.shop import SignInShop, challenge, encode, option, paywall, v1_option

each_library = pytest.mark.parametrize("library", LIBRARIES)
LARGE = bytes(range(256)) * 4096


def asking_in_the_body(shop, pack=bytes, **headers):
    document = json.dumps({"x402Version": 1, "accepts": [v1_option()]}).encode()
    shop.ask = lambda request: httpx.Response(402, headers=headers, content=pack(document))


@each_session()
@pytest.mark.parametrize("kind", ["json", "form", "text", "buffer", "file", "generator"])
async def test_a_body_goes_out_again_whole(session, web, shop, tmp_path, kind):
    (tmp_path / "body").write_bytes(b"skipped" + LARGE)

    def options():
        file = (tmp_path / "body").open("rb")
        file.seek(7)
        return {
            "json": {"json": {"q": 1}},
            "form": {"data": {"q": "é"}},
            "text": {"data": "é"},
            "buffer": {"data": io.BytesIO(LARGE)},
            "file": {"data": file},
            "generator": {"data": session.generator(LARGE[:9], b"", LARGE[9:])},
        }[kind]

    shop.answers = [httpx.Response(502)]
    assert [(await session.post(web.url, **options())).status for _ in range(2)] == [502, 200]
    sent = {"json": b'{"q": 1}', "form": b"q=%C3%A9", "text": "é".encode()}.get(kind, LARGE)
    assert [request.content == sent for request in web.requests] == [True] * 4
    assert len(shop.nonces) == 1


@each_session()
async def test_a_multipart_retry_is_the_same_purchase_and_another_file_is_not(session, web, shop):
    shop.answers, charges = [httpx.Response(502)] * 3, []
    for file in (LARGE, LARGE, b"other"):
        fields = {"upload": io.BytesIO(file)}
        await session.post(web.url, **{"files" if session.name == "requests" else "data": fields})
        assert file in web.requests[-1].content == web.requests[-2].content
        charges.append(len(shop.nonces))
    assert charges == [1, 1, 2]


@each_session()
async def test_a_retry_through_httpx_is_the_same_purchase(session, web, shop, guard):
    shop.answers = [httpx.Response(502)]
    await session.post(web.url, params={"q": "tides"}, json={"b": 1, "a": 2})
    with guard.wrap(httpx.Client(verify=False)) as client:
        assert client.post(f"{web.url}?q=tides", json={"a": 2, "b": 1}).is_success
    assert len(shop.nonces) == 1


@each_session()
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
async def test_a_challenge_in_the_body_is_paid(session, web, shop, pack):
    asking_in_the_body(shop, pack, **({} if pack is bytes else {"content-encoding": "gzip"}))
    assert (await session.get(web.url)).text == "content"


@each_session()
async def test_a_compression_bomb_is_refused(session, web, shop):
    padding = b" " * 2 * limits.CHALLENGE_BODY_BYTES
    asking_in_the_body(
        shop, lambda text: gzip.compress(text + padding), **{"content-encoding": "gzip"}
    )
    with pytest.raises(PaymentRefused, match="limit"):
        await session.get(web.url)


@each_session()
@pytest.mark.parametrize("body", ["drip", "stall"])
async def test_a_slow_402_meets_the_deadline_even_with_no_timeout(session, monkeypatch, body):
    monkeypatch.setattr(limits, "CHALLENGE_READ_SECONDS", 0.2)
    with serving() as origin:
        assert (await session.get(f"{origin}/{body}", timeout=None)).status == 200
        with pytest.raises(PaymentRefused, match=r"deadline: 0\.2 s"):
            await session.get(f"{origin}/bare/{body}", timeout=None)


@each_session()
@pytest.mark.parametrize("size", [0, 9, 3 * limits.CHALLENGE_BODY_BYTES])
@pytest.mark.parametrize("packed", [False, True])
async def test_a_402_that_is_not_x402_comes_whole(session, web, size, packed):
    text = b"x" * size
    headers = {"content-type": "text/html", "set-cookie": "a=1"}
    headers |= {"content-encoding": "gzip"} if packed else {}
    body = gzip.compress(text) if packed else text
    web.pages["/data"] = lambda request: httpx.Response(402, headers=headers, content=body)
    answer = await session.get(web.url)
    assert (answer.status, answer.text == text.decode()) == (402, True)
    assert (payment_of(answer.response), session.cookies()) == (None, {"a": "1"})


@each_session()
async def test_a_402_that_breaks_off_raises_as_it_would_unguarded(session, web):
    web.pages["/data"] = content(b"<p>", hang_up, status=402, content_type="text/html")
    with pytest.raises(wire_errors()):
        await session.get(web.url)


@each_session()
async def test_an_error_page_is_the_callers_and_its_error_names_the_payment(session, web, shop):
    shop.answers = [httpx.Response(500, json={"error": "out of stock"})]
    answer = await session.get(web.url)
    assert json.loads(answer.text) == {"error": "out of stock"}
    with pytest.raises(wire_errors()) as raised:
        answer.response.raise_for_status()
    assert payment_of(raised.value).seller_reason == "out of stock"


def test_the_errors_of_httpx_name_the_payment_too(guard, shop):
    shop.answers = [httpx.Response(500), httpx.ReadTimeout("slow")]
    for _ in range(2):
        with pytest.raises(httpx.HTTPError) as raised:
            shop.client(guard).get("https://shop.test/data").raise_for_status()
        assert payment_of(raised.value).id == guard.payments()[0].id
    assert payment_of(httpx.ConnectError("before any 402")) is None


@each_session()
async def test_a_rejection_has_the_sellers_answer_and_not_the_payment(session, web, shop):
    shop.answers = [paywall(challenge(error="too late"), text="sorry")]
    with pytest.raises(PaymentFailed) as raised:
        await session.get(web.url)
    assert await session.read(raised.value.response) == b"sorry"
    assert "payment-signature" not in session.sent_headers(raised.value.response)
    assert payment_of(raised.value) == raised.value.payment


@each_library
@in_a_loop
async def test_a_rejection_can_come_as_a_response(library, make_guard, web, shop):
    setting(shop, lambda: ["quote=1"])
    shop.answers = [paywall(challenge(error="too late"))]
    async with session_of(library, make_guard(on_error="respond")) as session:
        answer = await session.get(web.url)
        assert (answer.status, session.cookies()) == (402, {})
    assert json.loads(answer.text)["error"]["code"] == "payment_rejected"
    assert answer.response.headers["content-type"] == "application/json"
    assert (str(answer.response.url), payment_of(answer.response).state) == (web.url, "exposed")


@each_session()
async def test_a_402s_cookies_go_with_the_payment_and_into_the_jar(session, web, shop):
    dated = "lane=3; Expires=Fri, 01 Jan 2100 00:00:00 GMT"
    setting(shop, lambda: ["quote=new; Path=/", dated, "seat=asked", "name=Zoë"])
    shop.answers = [content(set_cookie="seat=paid")]
    await session.get(web.url, cookies={"user": "ann", "quote": "old"})
    assert paid_cookies(shop) == [{"user=ann", "quote=new", "lane=3", "seat=asked"}]
    assert session.cookies() == {"quote": "new", "lane": "3", "seat": "paid"}


@each_session()
async def test_a_402s_cookies_do_not_pass_between_agents(session, web, shop, guard):
    names = iter(["ann", "bob"])
    setting(shop, lambda: [f"{next(names)}=1"])
    for agent in ("ann", "bob"):
        with guard.scope(agent=agent):
            assert payment_of((await session.get(web.url)).response).agent == agent
    assert (paid_cookies(shop), session.cookies()) == ([{"ann=1"}, {"bob=1"}], {})


@each_library
@in_a_loop
async def test_a_sign_in_opens_what_was_bought(library, make_guard, web):
    shop = web.shop = SignInShop()
    url = f"{web.elsewhere()}/data"
    async with session_of(library, make_guard(sign_in=True)) as session:
        bought = await session.get(url)
        shop.sign_in_answers = [httpx.Response(200, text="again")]
        again = await session.get(url)
        assert "sign-in-with-x" not in session.sent_headers(again.response)
    assert (bought.text, again.text, payment_of(again.response)) == ("content", "again", None)
    assert (len(shop.nonces), "sign-in-with-x" in shop.paid_requests[0].headers) == (1, False)


@each_session()
async def test_wrapping_again_replaces_the_guard(session, web, shop, guard):
    guard.run("job").wrap(guard.wrap(session.client))
    guard.agent("ann").wrap(session.client)
    with pytest.raises(InputError, match="ann"):
        guard.agent("bob").wrap(session.client)
    await session.get(web.url)
    assert ([payment.agent for payment in guard.payments()], len(web.requests)) == (["ann"], 2)


@each_library
@in_a_loop
async def test_check_takes_an_unguarded_402(library, guard, web, shop):
    async with session_of(library) as session:
        assert guard.check((await session.get(web.url)).response).verdict == "pay"
        shop.sell(option(5_000_000))
        async with session.stream(web.url) as unread:
            assert guard.check(unread).code == "price-cap"
        web.pages["/free"] = content(b"free")
        assert guard.check((await session.get(f"{web.origin}/free")).response).code == "not-x402"
        asking_in_the_body(shop)
        async with session.stream(f"{web.origin}/v1") as unread:
            if library == "aiohttp":
                with pytest.raises(InputError, match=r"await response\.read"):
                    guard.check(unread)
                await unread.read()
            assert guard.check(unread).verdict == "pay"
            assert b"accepts" in await session.read(unread)
    assert shop.headers == []


@each_library
@in_a_loop
async def test_under_check_only_the_narrowed_402_keeps_its_cookies(library, make_guard, web, shop):
    shop.sell(option(5_000_000), option())
    setting(shop, lambda: ["quote=1"])
    async with session_of(library, make_guard(check_only=True)) as session:
        assert (await session.get(web.url)).status == 402
        assert session.cookies() == {"quote": "1"}
        own = {"PAYMENT-SIGNATURE": encode({"payload": {}})}
        assert (await session.get(web.url, headers=own)).text == "content"


def test_neither_library_is_imported_unless_the_user_has():
    program = """
import sys, httpx, guard402
guard = guard402.Guard()
client = guard.wrap(httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(402))))
response = client.get("https://shop.test")
guard.check(response), guard402.payment_of(response)
print(sorted({"requests", "urllib3", "aiohttp"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@each_session()
async def test_a_challenge_header_of_any_allowed_size_is_paid(session, web, shop):
    shop.fields = {"extensions": {"bazaar": {"schema": "x" * 48_000}}}
    size = len(shop.ask(httpx.Request("GET", web.url)).headers["PAYMENT-REQUIRED"])
    assert 0.9 < size / limits.CHALLENGE_HEADER_BYTES < 1
    assert (await session.get(web.url)).text == "content"


@pytest.mark.parametrize(
    ("library", "package", "version"),
    [("requests", "urllib3", "1.26.20"), ("aiohttp", "aiohttp", "3.12.9")],
)
@in_a_loop
async def test_a_release_that_is_too_old_is_named(guard, monkeypatch, library, package, version):
    async with session_of(library) as session:
        monkeypatch.setattr(sys.modules[package], "__version__", version)
        with pytest.raises(InputError, match=rf"(?s){package} {version}.*guard402\[{library}\]"):
            guard.wrap(session.client)


def test_the_extras_install_releases_that_wrap_takes():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra, (package, oldest) in OLDEST_RELEASES.items():
        assert f"{package}>={oldest}," in " ".join(project["optional-dependencies"][extra])
