"""The table in docs/explanation/pay-once.md, for requests and aiohttp.

A repeat shows what each row costs.
"""

import asyncio
import gc
import gzip

import httpx
import pytest

from guard402 import PaymentFailed, PaymentRefused, payment_of
from tests.clients.buyers import cancelled_at, content, pause, resolved
from tests.clients.sessions import (  # noqa: F401
    each_session,
    hang_up,
    session_fixture,
    web_fixture,
    wire_errors,
)
from tests.shop import challenge, paywall

EVENTS = {"content_type": "text/event-stream"}
DONE = b"data: [DONE]\n\n"


@pytest.fixture(autouse=True)
def _no_collector():
    """A response that is dropped must be noticed at once, and not when the collector next runs."""
    gc.disable()
    yield
    gc.enable()


def fail(response):
    raise LookupError


def redirect(location, status=302):
    return content(b"moved", status=status, location=location)


def page(text="free", status=200):
    return lambda request: httpx.Response(status, text=text)


async def read_to_the_end(read):
    while await read():
        pass


@each_session()
async def test_read_to_its_end_though_never_closed(session, web, guard):
    response = await session.open(web.url)
    assert not payment_of(response).delivered
    await read_to_the_end(session.reader(response))
    assert guard.payments()[0].delivered
    assert await web.charges_after_a_repeat(session) == 2


@each_session()
@pytest.mark.parametrize("status", [200, 204])
async def test_an_empty_answer_needs_no_reading(session, web, shop, status):
    shop.answers = [lambda request: httpx.Response(status, headers={"content-length": "0"})]
    assert payment_of(await resolved(session.client.get(web.url))).delivered
    assert await web.charges_after_a_repeat(session) == 2


@each_session()
@pytest.mark.parametrize("how", ["break", "exception", "close", "drop"])
async def test_left_after_some_content(session, web, shop, guard, how):
    shop.answers = [content(b"some", web.stall, b"more")]

    async def leave():
        if how in ("close", "drop"):
            response = await session.open(web.url)
            assert await session.reader(response)() == b"some"
            return how == "close" and response.close()
        async with session.stream(web.url) as response:
            assert await session.reader(response)() == b"some"
            return how == "exception" and fail(response)

    await asyncio.gather(leave(), return_exceptions=how == "exception")
    assert await web.charges_after_a_repeat(session) == 2
    assert [payment.delivered for payment in guard.payments()] == [True, True]


@each_session()
async def test_closed_unread(session, web, guard):
    async with session.stream(web.url):
        pass
    assert guard.payments()[0].delivered
    assert await web.charges_after_a_repeat(session) == 2


@each_session()
@pytest.mark.parametrize("has_all_come", [True, False])
async def test_dropped_unread(session, web, shop, has_all_come):
    shop.answers = [] if has_all_come else [content(b"some", web.stall)]
    response = await session.open(web.url)
    if has_all_come and session.name == "aiohttp":
        await response.content.wait_eof()
    del response
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_an_exception_before_any_content(session, web):
    with pytest.raises(LookupError):
        async with session.stream(web.url) as response:
            fail(response)
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
@pytest.mark.parametrize(("reads", "charges"), [(False, 1), (True, 2)])
async def test_a_hook_that_raises(session, web, reads, charges):
    with pytest.raises(LookupError) as kept:  # Its traceback keeps the response alive.
        await session.get(web.url, **session.hook(fail, reads=reads))
    assert (await web.charges_after_a_repeat(session), kept.type) == (charges, LookupError)


@each_session()
async def test_a_response_that_is_still_open_is_a_parallel_purchase(session, web):
    async with session.stream(web.url):
        assert await web.charges_after_a_repeat(session) == 2


BROKEN = {
    "chunked": content(b"some", hang_up),
    "short": content(b"some", content_length="99"),
    "corrupt": content(gzip.compress(b"some")[:10] + b"\xff" * 40, content_encoding="gzip"),
    "events": content(b"data: 1\n\n", DONE[:9], hang_up, **EVENTS),
}


@each_session()
@pytest.mark.parametrize("way", ["whole", "chunks"])
@pytest.mark.parametrize("kind", BROKEN)
async def test_a_broken_body(session, web, shop, kind, way):
    shop.answers = [BROKEN[kind]]
    with pytest.raises(wire_errors()) as raised:
        async with session.stream(web.url) as response:
            whole = way == "whole"
            await (session.read(response) if whole else read_to_the_end(session.reader(response)))
    assert "was sent. Repeating the request" in raised.value.__notes__[-1]
    assert payment_of(raised.value).id == payment_of(response).id
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_an_answer_that_never_comes(session, web, shop):
    shop.answers = [lambda request: None] * 2  # aiohttp itself tries a GET twice.
    with pytest.raises(wire_errors()) as raised:
        await session.get(web.url)
    assert (payment_of(raised.value).state, len(shop.nonces)) == ("exposed", 1)
    shop.answers = []
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
@pytest.mark.parametrize(("way", "charges"), [("whole", 1), ("chunks", 2)])
async def test_a_break_after_the_closing_event(session, web, shop, way, charges):
    shop.answers = [content(DONE, web.stall, hang_up, **EVENTS)]
    with pytest.raises(wire_errors()):
        async with session.stream(web.url) as response:
            read = session.reader(response)
            assert way == "whole" or await read() == DONE
            web.go_on.set()
            await (session.read(response) if way == "whole" else read())
    assert await web.charges_after_a_repeat(session) == charges


@each_session("requests")
@pytest.mark.parametrize(("chunks", "charges"), [(1, 1), (2, 2)])
async def test_ctrl_c(session, web, shop, chunks, charges):
    shop.answers = [content(DONE, b"\n", web.stall, **EVENTS)]
    with pytest.raises(KeyboardInterrupt):
        async with session.stream(web.url) as response:
            read = session.reader(response)
            assert all([await read() for _ in range(chunks)])
            raise KeyboardInterrupt
    assert await web.charges_after_a_repeat(session) == charges


@each_session("aiohttp")
@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("where", ["unread", "between reads", "in a read", "in a whole read"])
async def test_a_reader_that_is_cancelled(session, web, shop, where, closes):
    shop.answers, point, kept = [content(b"some", web.stall)], asyncio.Event(), []

    async def read(response):
        kept.append(response)
        assert where == "unread" or await response.content.readany()
        point.set()
        waits = {"in a read": response.content.readany, "in a whole read": response.read}
        await waits.get(where, asyncio.Future)()

    async def call():
        if not closes:
            await read(await session.open(web.url))
        async with session.stream(web.url) as response:
            await read(response)

    await cancelled_at(point, call())
    assert await web.charges_after_a_repeat(session) == 1


@each_session("aiohttp")
@pytest.mark.parametrize(("lines", "charges"), [(2, 1), (3, 1), (5, 2)])
async def test_what_aiohttp_has_read_ahead_is_not_the_callers(session, web, shop, lines, charges):
    """All of the body is in the buffer. The third line is the closing event."""
    shop.answers, point = [content(b"data: 1\n\n", DONE, b": bye\n", **EVENTS)], asyncio.Event()

    async def call():
        async with session.stream(web.url) as response:
            await response.content.wait_eof()
            assert all([await response.content.readline() for _ in range(lines)])
            await pause(point)

    await cancelled_at(point, call())
    assert await web.charges_after_a_repeat(session) == charges


@each_session("aiohttp")
async def test_a_call_that_is_cancelled_while_the_seller_settles(session, web, shop):
    point, loop = asyncio.Event(), asyncio.get_running_loop()
    shop.answers = [lambda request: loop.call_soon_threadsafe(point.set) and web.stall()]
    await cancelled_at(point, session.get(web.url))
    assert await web.charges_after_a_repeat(session) == 1


@each_session("aiohttp")
@pytest.mark.parametrize(("goes_on", "charges"), [(False, 1), (True, 2)])
async def test_a_read_that_times_out(session, web, shop, goes_on, charges):
    shop.answers = [content(web.stall, b"late")]
    async with session.stream(web.url) as response:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(response.content.readany(), 0.01)
        web.go_on.set()
        assert not goes_on or await response.read() == b"late"
    assert await web.charges_after_a_repeat(session) == charges


@each_session()
async def test_a_202_with_no_receipt_is_not_yet(session, web, shop):
    shop.answers = [page("working", 202)]
    assert not payment_of((await session.get(web.url)).response).delivered
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_followed_redirect_gets_no_payment(session, web, shop, status):
    web.pages = {"/hop": redirect(f"{web.elsewhere()}/file"), "/file": page()}
    shop.answers = [redirect("/hop", status)]
    answer = await session.get(web.url)
    assert (answer.text, payment_of(answer.response).delivered) == ("free", True)
    paid = ["payment-signature" in request.headers for request in web.requests]
    assert paid == [False, True, False, False]
    for hop in (*answer.response.history, answer.response):
        assert "payment-signature" not in session.sent_headers(hop)
    assert await web.charges_after_a_repeat(session) == 2


@each_session()
@pytest.mark.parametrize(
    "target",
    [page(status=500), content(b"some", hang_up), lambda request: None, redirect("/file")],
    ids=["500", "cut", "lost", "loop"],
)
async def test_a_followed_redirect_whose_last_hop_fails(session, web, shop, target):
    web.pages, shop.answers = {"/file": target}, [redirect("/file")]
    [outcome] = await asyncio.gather(session.get(web.url), return_exceptions=True)
    assert isinstance(outcome, wire_errors()) or outcome.status == 500
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_followed_redirect_whose_last_hop_is_dropped(session, web, shop):
    web.pages, shop.answers = {"/hop": redirect("/file"), "/file": page()}, [redirect("/hop")]
    await session.open(web.url)
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_redirect_that_cannot_be_followed(session, web, shop):
    shop.answers = [redirect("gopher://localhost/file")]
    with pytest.raises(wire_errors()):
        await session.get(web.url)
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_redirect_to_a_second_paywall(session, web, shop):
    shop.answers = [redirect("/other")]
    with pytest.raises(PaymentRefused, match="paid-redirect"):
        await session.get(web.url)
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_free_redirect_to_a_paywall_is_paid_there(session, web):
    web.pages = {"/old": redirect("/data")}
    answer = await session.get(f"{web.origin}/old")
    assert (answer.text, payment_of(answer.response).url) == ("content", web.url)


@each_session()
@pytest.mark.parametrize(
    ("status", "location", "charges"),
    [(302, "/file", 2), (307, "http://127.0.0.1:1/file", 2), (307, "/file", 1), (308, "/file", 1)],
)
async def test_a_redirect_that_is_not_followed(
    session, web, shop, guard, status, location, charges
):
    shop.answers = [redirect(location, status)]
    assert (await session.get(web.url, allow_redirects=False)).status == status
    assert guard.payments()[0].delivered == (charges == 2)
    assert await web.charges_after_a_repeat(session) == charges


@each_session("requests")
async def test_a_redirect_that_is_followed_by_hand_stands_until_its_hop_fails(session, web, shop):
    web.pages, shop.answers = {"/file": page(status=500)}, [redirect("/file")]
    first = session.client.get(web.url, allow_redirects=False)
    assert payment_of(first).delivered
    assert session.client.send(first.next).status_code == 500
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_poll_that_reads_only_the_status_pays_once(session, web, shop):
    shop.answers = [page("working", 202)] * 3
    response = await session.open(web.url)
    for _ in range(3):  # Each call is made while the answer before it is still held, and unread.
        response = await session.open(web.url)
    assert (await session.read(response), len(shop.nonces)) == (b"content", 1)


@each_session()
async def test_a_202_with_a_receipt_is_content_and_must_be_read(session, web, shop):
    shop.answers = [content(b"job", status=202)]
    await session.open(web.url)
    assert await web.charges_after_a_repeat(session) == 1


@each_session()
async def test_a_202_that_breaks_off_is_not_bought_anew(session, web, shop):
    cut = httpx.Response(202, headers={"content-length": "99"}, content=iter([b"job"]))
    shop.answers = [cut, paywall(challenge(error="nonce already used"))]
    with pytest.raises(wire_errors()):
        await session.get(web.url)
    with pytest.raises(PaymentFailed):
        await session.get(web.url)
    assert len(shop.nonces) == 1


@each_session()
async def test_an_empty_answer_that_is_streamed_needs_no_reading(session, web, shop):
    shop.answers = [httpx.Response(204)]
    assert payment_of(await session.open(web.url)).delivered
    assert await web.charges_after_a_repeat(session) == 2


@each_session()
async def test_a_gzip_stream_that_ends_early_is_as_its_library_says(session, web, shop, guard):
    """Only some releases raise. Delivery must agree with what the caller saw."""
    shop.answers = [content(gzip.compress(bytes(range(256)) * 9)[:-40], content_encoding="gzip")]
    response = await session.open(web.url)
    [body] = await asyncio.gather(session.read(response), return_exceptions=True)
    assert guard.payments()[0].delivered == isinstance(body, bytes)
