"""A wrapped `aiohttp.ClientSession` keeps its own settings and habits."""

import asyncio
import gzip
import io
import json
import socket
import ssl
from contextlib import asynccontextmanager

import aiohttp
import httpx
import pytest
import trustme
from aiohttp import ClientSession, ClientTimeout
from aiohttp.test_utils import RawTestServer
from aiohttp.web import Response, StreamResponse, WebSocketResponse

from guard402 import payment_of
from tests.clients.buyers import content
from tests.clients.sessions import hang_up, in_a_loop, web_fixture  # noqa: F401
from tests.clients.test_wrap import serving
from tests.shop import challenge, encode, v1_option


@asynccontextmanager
async def selling(deliver):
    """A seller that keeps its connections, and asks for payment before it reads a body."""

    async def handle(request):
        if "PAYMENT-SIGNATURE" in request.headers:
            return await deliver(request)
        return Response(status=402, headers={"PAYMENT-REQUIRED": encode(challenge())})

    async with RawTestServer(handle) as server:
        yield server.make_url("/data")


def noting(seen, name):
    async def middleware(request, handler):
        request.headers["X-Through"] = name
        response = await handler(request)
        seen.append((name, response.status, "PAYMENT-SIGNATURE" in request.headers))
        return response

    return middleware


@in_a_loop
async def test_middlewares_see_one_answer_and_the_callers_own_request(guard, web, shop):
    seen = []
    session = ClientSession(web.origin, middlewares=[noting(seen, "session")])
    async with guard.wrap(session):
        for middlewares in (None, [noting(seen, "request")], ()):
            async with session.get("/data", middlewares=middlewares) as response:
                assert await response.text() == "content"
    assert seen == [("session", 200, False), ("request", 200, False)]
    through = [request.headers.get("x-through") for request in shop.paid_requests]
    assert through == ["session", "request", None]


@in_a_loop
async def test_a_middleware_that_retries_resends_the_same_payment_and_body(guard, web, shop):
    async def again(request, handler):
        response = await handler(request)
        return response if response.ok else await handler(request)

    async def body():
        yield b"once"

    shop.answers = [httpx.Response(503)]
    async with guard.wrap(ClientSession(middlewares=[again])) as session:
        assert await (await session.post(web.url, data=body())).text() == "content"
    assert [request.content for request in shop.paid_requests] == [b"once"] * 2
    assert len(shop.nonces) == 1


@in_a_loop
async def test_traces_run_and_keep_no_payment(guard, web):
    trace, kept, ends = aiohttp.TraceConfig(), [], []

    async def on_headers(session, context, sent):
        kept.append(sent.headers)

    async def on_end(session, context, ended):
        ends.append(ended.response.status)

    trace.on_request_headers_sent.append(on_headers)
    trace.on_request_end.append(on_end)
    async with guard.wrap(ClientSession(trace_configs=[trace])) as session:
        await (await session.get(web.url)).read()
    assert (["PAYMENT-SIGNATURE" in headers for headers in kept], ends) == ([False, False], [200])


@in_a_loop
async def test_a_proxy_and_a_connector_are_kept(guard):
    authority, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(trust := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    connector = aiohttp.TCPConnector(ssl=trust, limit=1)
    with serving() as proxy, serving() as origin, serving(server) as secure:
        async with guard.wrap(ClientSession(connector=connector)) as session:
            response = await session.get(f"{origin}/data", proxy=proxy)
            assert await response.text() == f"{origin}/data"
            assert await (await session.get(f"{secure}/data")).text() == "/data"
    assert len(guard.payments()) == 2


@in_a_loop
async def test_raise_for_status_sees_the_paid_answer_and_not_the_402(guard, web, shop):
    shop.answers = [httpx.Response(503)]
    async with guard.wrap(ClientSession(raise_for_status=True)) as session:
        with pytest.raises(aiohttp.ClientResponseError, match="503") as raised:
            await session.get(web.url)
        assert "PAYMENT-SIGNATURE" not in raised.value.request_info.headers
        assert payment_of(await session.get(web.url)).id == payment_of(raised.value).id


@pytest.mark.parametrize("limit", ["total", "sock_read"])
@in_a_loop
async def test_a_timeout_is_raised_for_the_paid_send(guard, limit):
    async def settle(request):
        await asyncio.sleep(1.1)
        return Response(text="content")

    async with selling(settle) as url, guard.wrap(ClientSession()) as session:
        guard.payments()  # The store opens here, and not within the timeout.
        response = await session.get(url, timeout=ClientTimeout(**{limit: 1}))
        assert await response.text() == "content"


@pytest.mark.parametrize("where", ["answer", "body"])
@in_a_loop
async def test_the_raised_total_still_ends_a_call(make_guard, web, shop, where):
    stalls = {"answer": lambda request: web.stall() and None, "body": content(b"a", web.stall)}
    shop.answers, guard = [stalls[where]], make_guard(paid_timeout=1)
    async with guard.wrap(ClientSession()) as session:
        guard.payments()
        with pytest.raises(TimeoutError) as raised:
            await (await session.get(web.url, timeout=ClientTimeout(total=1))).read()
        assert "was sent" in raised.value.__notes__[-1]
        assert await (await session.get(web.url)).text() == "content"
    assert len(shop.nonces) == 1


@pytest.mark.parametrize("where", ["answer", "body", "402", "middleware"])
@in_a_loop
async def test_the_total_stays_as_it_was_until_a_payment(guard, web, shop, where):
    async def hang(request, handler):
        await asyncio.Future()

    asks = {"status": 402, "payment_required": encode(challenge())}
    web.pages["/data"] = {
        "answer": lambda request: web.stall() and None,
        "402": content(b"a", web.stall, **asks),
    }.get(where, content(b"a", web.stall))
    middlewares = [hang] if where == "middleware" else []
    async with guard.wrap(ClientSession(timeout=ClientTimeout(total=0.1))) as session:
        with pytest.raises(TimeoutError):
            await (await session.get(web.url, middlewares=middlewares)).read()
    assert guard.payments() == []


@pytest.mark.parametrize(("was_heard", "state"), [(False, "lapsed"), (True, "exposed")])
@in_a_loop
async def test_only_a_payment_that_was_never_written_lapses(guard, was_heard, state):
    """aiohttp tries a GET again when its connection is lost, so both end in a refused one."""
    loop, heard = asyncio.get_running_loop(), []
    paywall = f"HTTP/1.0 402 Pay\r\nPAYMENT-REQUIRED: {encode(challenge())}\r\n\r\n".encode()

    async def serve(listener):
        for answer in [paywall, b""][: 1 + was_heard]:
            connection, _ = await loop.sock_accept(listener)
            with connection:
                heard.append(b"PAYMENT-SIGNATURE" in await loop.sock_recv(connection, 65_536))
                await loop.sock_sendall(connection, answer)
        listener.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url, seller = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            loop.create_task(serve(listener)),
        )
        async with guard.wrap(ClientSession()) as session:
            with pytest.raises(aiohttp.ClientConnectorError) as raised:
                await session.get(url)
        await seller
    assert (any(heard), [payment.state for payment in guard.payments()]) == (was_heard, [state])
    assert payment_of(raised.value).state == state


@pytest.mark.parametrize("options", [{}, {"compress": True}, {"expect100": True}], ids=str)
@in_a_loop
async def test_an_early_402_does_not_cut_a_generator_short(guard, options):
    has_been_asked = asyncio.Event()

    async def body():
        yield b"one "
        await has_been_asked.wait()
        yield b"two"

    async def echo(request):
        if options.get("expect100"):
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return Response(body=await request.read())

    asyncio.get_running_loop().call_later(0.1, has_been_asked.set)
    async with selling(echo) as url, guard.wrap(ClientSession()) as session:
        assert await (await session.post(url, data=body(), **options)).read() == b"one two"


@in_a_loop
async def test_a_generator_that_fails_is_not_paid_for(guard):
    async def body():
        yield b"one "
        await asyncio.sleep(0.1)
        raise LookupError

    async with selling(None) as url, guard.wrap(ClientSession()) as session:
        with pytest.raises((LookupError, aiohttp.ClientConnectionError)):
            await session.post(url, data=body())
    assert guard.payments() == []


@in_a_loop
async def test_a_free_upload_streams_beside_its_answer_and_leaves_no_task(guard):
    turns = asyncio.Queue()

    async def body():
        yield b"a"
        while True:
            yield await turns.get()

    async def echo(request):
        await (response := StreamResponse()).prepare(request)
        async for chunk in request.content.iter_any():
            await response.write(chunk)

    async with RawTestServer(echo) as server, guard.wrap(ClientSession()) as session:
        async with session.post(server.make_url("/"), data=body()) as response:
            assert await response.content.readany() == b"a"
            turns.put_nowait(b"b")
            assert await response.content.readany() == b"b"
        while any("Payload.write" in repr(task) for task in asyncio.all_tasks()):
            await asyncio.sleep(0)


@in_a_loop
async def test_a_compressed_retry_is_the_same_purchase_and_its_file_is_closed(
    guard, web, shop, tmp_path
):
    (tmp_path / "body").write_bytes(b"body")
    shop.answers, file = [httpx.Response(502)], (tmp_path / "body").open("rb")
    async with guard.wrap(ClientSession()) as session:
        await session.post(web.url, data=file, compress="gzip")
        await session.post(web.url, data=io.BytesIO(b"body"))
    assert (gzip.decompress(shop.paid_requests[0].content), len(shop.nonces)) == (b"body", 1)
    while not file.closed:  # aiohttp closes it on a thread.
        await asyncio.sleep(0)


@in_a_loop
async def test_a_compressed_challenge_is_read_without_auto_decompress(guard, web, shop):
    packed = gzip.compress(json.dumps({"x402Version": 1, "accepts": [v1_option()]}).encode())
    shop.ask = content(packed, status=402, content_encoding="gzip")
    async with guard.wrap(ClientSession(auto_decompress=False)) as session:
        assert await (await session.get(web.url)).text() == "content"


@in_a_loop
async def test_a_websocket_is_paid_for_and_works(guard):
    async def echo(request):
        await (socket := WebSocketResponse()).prepare(request)
        async for message in socket:
            await socket.send_str(message.data)
        return socket

    session = guard.wrap(ClientSession())
    async with selling(echo) as url, session, session.ws_connect(url) as socket:
        await socket.send_str("hello")
        assert await socket.receive_str() == "hello"
    assert [payment.delivered for payment in guard.payments()] == [True]


async def joined(chunks):
    return b"".join([chunk[0] if isinstance(chunk, tuple) else chunk async for chunk in chunks])


async def exactly(stream):
    try:
        return await stream.readexactly(99)
    except asyncio.IncompleteReadError as error:
        return error.partial


READERS = {
    "read": lambda stream: stream.read(),
    "lines": joined,
    "any": lambda stream: joined(stream.iter_any()),
    "chunked": lambda stream: joined(stream.iter_chunked(1)),
    "chunks": lambda stream: joined(stream.iter_chunks()),
    "exactly": exactly,
}


@pytest.mark.parametrize("how", READERS)
@in_a_loop
async def test_every_way_to_read_is_watched_though_only_the_stream_is_kept(guard, web, shop, how):
    shop.answers = [content(b"a\n", hang_up), content(b"a\n", b"b\n")]
    async with guard.wrap(ClientSession()) as session:
        with pytest.raises(aiohttp.ClientPayloadError):
            await READERS[how]((await session.get(web.url)).content)
        stream = (await session.get(web.url)).content
        assert isinstance(stream, aiohttp.StreamReader)
        assert await READERS[how](stream) == b"a\nb\n"
    assert ([payment.delivered for payment in guard.payments()], len(shop.nonces)) == ([True], 1)


@in_a_loop
async def test_paid_content_can_be_the_body_of_another_request(guard, web):
    web.pages["/sink"] = lambda request: httpx.Response(200, content=request.content)
    async with guard.wrap(ClientSession()) as session:
        paid = await session.get(web.url)
        assert (
            await (await session.post(f"{web.origin}/sink", data=paid.content)).text() == "content"
        )
    assert payment_of(paid).delivered


@in_a_loop
async def test_a_middleware_that_passes_over_paid_content_pays_once(guard, web, shop):
    async def again_if_stale(request, handler):
        response = await handler(request)
        return await handler(request) if "x-stale" in response.headers else response

    shop.answers = [content(b"old", x_stale="1")]
    async with guard.wrap(ClientSession(middlewares=[again_if_stale])) as session:
        assert await (await session.get(web.url)).text() == "content"
    assert len(shop.nonces) == 1


@in_a_loop
async def test_the_answer_to_aiohttps_second_try_names_the_payment_of_the_first(guard, web, shop):
    def lose(request):
        web.pages["/data"] = lambda request: httpx.Response(503)

    shop.answers = [lose]
    async with guard.wrap(ClientSession()) as session, session.get(web.url) as response:
        assert (response.status, payment_of(response)) == (503, guard.payments()[0])


@pytest.mark.parametrize("way", ["lost", "307"])
@in_a_loop
async def test_a_form_goes_out_whole_each_time_that_aiohttp_sends_it(guard, web, shop, way):
    async def stream():
        yield b"streamed"

    form = aiohttp.FormData({"name": "ann"})
    form.add_field("file", io.BytesIO(b"kept"), filename="a.txt")
    form.add_field("stream", stream(), filename="b.txt")
    web.pages["/file"] = content(b"content")
    shop.answers = [content(status=307, location="/file") if way == "307" else lambda _: None]
    async with guard.wrap(ClientSession()) as session:
        assert await (await session.put(web.url, data=form)).text() == "content"
    [(kind, body)] = {(each.headers["content-type"], each.content) for each in web.requests}
    assert all(part in body for part in (b"ann", b"kept", b"streamed", kind[-32:].encode()))
    assert len(shop.nonces) == 1


@in_a_loop
async def test_a_paywall_behind_digest_auth_is_paid(guard, web, shop):
    asks = httpx.Response(401, headers={"www-authenticate": 'Digest realm="r", nonce="n"'})
    web.pages["/data"] = lambda request: (
        shop(request) if "authorization" in request.headers else asks
    )
    digest = aiohttp.DigestAuthMiddleware("ann", "pw")
    async with guard.wrap(ClientSession(middlewares=[digest])) as session:
        assert await (await session.post(web.url, data=io.BytesIO(b"body"))).text() == "content"
    assert [request.content for request in shop.paid_requests] == [b"body"]
