"""The undocumented parts of libraries that the adapters use. Each test fails if one moves."""

import asyncio
import threading
from importlib import import_module

import httpx
import pytest

from guard402.testing.serving import on_loopback
from tests.shop import URL


@pytest.fixture(params=["httpx", "httpx2"])
def library(request):
    return import_module(request.param)


@pytest.mark.parametrize("kind", ["Client", "AsyncClient"])
def test_a_client_sends_through_its_transport_or_a_mount(library, kind):
    default, mounted = library.MockTransport(print), library.MockTransport(print)
    client = getattr(library, kind)(transport=default, mounts={"all://shop.test": mounted})
    assert (client._transport, list(client._mounts.values())) == (default, [mounted])
    assert client._transport_for_url(library.URL(URL)) is mounted


def test_a_redirect_inherits_its_requests_extensions(library):
    seen = []

    def web(request):
        seen.append(request.extensions.get("mark"))
        request.extensions["mark"] = "first hop"
        return library.Response(200 if len(seen) > 1 else 302, headers={"location": "/next"})

    library.Client(transport=library.MockTransport(web), follow_redirects=True).get(URL)
    assert seen == [None, "first hop"]


@pytest.mark.parametrize("follows", [False, True])
def test_next_request_is_set_before_the_close_only_if_the_client_will_not_follow(library, follows):
    seen = []

    class Body(library.SyncByteStream):
        def __iter__(self):
            yield b"moved"

        def close(self):
            seen.append(redirect.next_request is not None)

    redirect = library.Response(302, headers={"location": "/next"}, stream=Body())
    answers = [redirect, library.Response(200)]
    transport = library.MockTransport(lambda request: answers.pop(0))
    library.Client(transport=transport, follow_redirects=follows).get(URL)
    assert seen == [not follows]


def test_text_and_lines_are_read_through_iter_bytes(library):
    class Response(library.Response):
        def iter_bytes(self, chunk_size=None):
            yield b"ours"

        async def aiter_bytes(self, chunk_size=None):
            yield b"ours"

    async def read(response):
        readers = response.aiter_text(), response.aiter_lines()
        return [part for parts in readers async for part in parts]

    response = library.Response(200, content=iter([b"theirs"]))
    response.__class__ = Response
    assert [*response.iter_text(), *response.iter_lines(), *asyncio.run(read(response))] == [
        "ours"
    ] * 4


def test_httpcore_traces_a_request_before_it_writes_its_headers(library):
    seen = []

    def trace(step, details):
        if step.endswith("send_request_headers.started"):
            seen.append(details["request"].method)
            raise LookupError

    def web(request):
        seen.append("arrived")
        return httpx.Response(200)

    with on_loopback(web) as url, library.Client(verify=False) as client:
        with pytest.raises(LookupError):
            client.get(url, extensions={"trace": trace})
        assert "network_stream" in client.get(url).extensions
    assert seen == [b"GET", "arrived"]


@pytest.mark.slow
def test_requests_sends_each_hop_through_the_sessions_own_methods_with_the_same_hooks():
    import requests

    session, hooks, urls = requests.Session(), [], []
    send, get_adapter = session.send, session.get_adapter
    session.send = lambda request, **options: (
        hooks.append(request.hooks) or send(request, **options)
    )
    session.get_adapter = lambda url: urls.append(url) or get_adapter(url)
    answers = [httpx.Response(302, headers={"location": "/next"}), httpx.Response(200)]
    with on_loopback(lambda request: answers.pop(0)) as url:
        session.get(url)
    assert (hooks[0] is hooks[1], urls) == (True, [f"{url}/", f"{url}/next"])


@pytest.mark.slow
def test_a_response_of_requests_has_its_socket_its_cookies_and_its_content_where_we_look():
    import requests

    answer = httpx.Response(200, headers=[("set-cookie", "a=1")], text="body")
    with on_loopback(lambda request: answer) as url:
        response = requests.get(url, stream=True, timeout=7)
        assert response.raw._fp.fp.raw._sock.gettimeout() == 7
        response.raw._original_response.msg["Set-Cookie"] = "b=2"
        requests.cookies.extract_cookies_to_jar(response.cookies, response.request, response.raw)
        assert response.cookies.get_dict() == {"a": "1", "b": "2"}
        assert (response._content, response._content_consumed) == (False, False)
        assert response.content == response._content == b"body"


def through_aiohttp(middleware, answer, **options):
    """Gives the body of a POST that passed through `middleware`, and the cookies that it set."""
    import aiohttp

    async def call(url):
        jar = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(middlewares=[middleware], cookie_jar=jar) as session:
            assert (list(session._middlewares), session._max_field_size) == ([middleware], 8190)
            request, calls = session._request, []
            vars(session)["_request"] = lambda *a, **k: calls.append(a) or request(*a, **k)
            async with session.post(url, **options) as response:
                assert len(calls) == 1
                return await response.read(), [cookie.key for cookie in jar]

    with on_loopback(lambda request: answer) as url:
        return asyncio.run(call(url))


@pytest.mark.slow
def test_aiohttp_writes_a_request_in_its_send_from_its_body():
    async def middleware(request, handler):
        async def send(connection):
            assert (connection.protocol.read_timeout, request._body._value) == (None, b"body")
            raise LookupError

        request.send = send
        return await handler(request)

    with pytest.raises(LookupError):
        through_aiohttp(middleware, httpx.Response(200), data=b"body")


@pytest.mark.slow
def test_a_request_of_aiohttp_has_the_timer_of_its_total_timeout():
    async def middleware(request, handler):
        request._timer.assert_timeout()
        asyncio.get_running_loop().call_soon(request._timer.timeout)
        await asyncio.Future()

    with pytest.raises(TimeoutError):
        through_aiohttp(middleware, httpx.Response(200))


@pytest.mark.slow
def test_a_response_of_aiohttp_has_the_parts_that_we_change():
    has_looked = threading.Event()

    def body():
        yield b"ab"
        has_looked.wait(60)

    async def middleware(request, handler):
        response = await handler(request)
        stream = vars(response)["content"]
        try:
            assert response._response_eof in stream._eof_callbacks
        finally:
            has_looked.set()
        await stream.wait_eof()
        assert await stream.read(1) == b"a"
        buffer = list(stream._buffer), stream._buffer_offset, stream._size, stream._cursor
        assert buffer == ([b"ab"], 1, 1, 1)
        assert response._cache["headers"] is response.headers is response._headers
        assert response.raw_headers is response._raw_headers
        assert response.request_info is response._request_info
        assert vars(response.request_info) == {}
        assert [response._body, response._writer, response._connection] == [None] * 3
        assert response._released is False
        response._raw_cookie_headers = ("ours=1",)
        return response

    assert through_aiohttp(middleware, httpx.Response(200, content=body())) == (b"b", ["ours"])


def test_an_mcp_session_keeps_its_default_timeout():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    async def default_timeout():
        async with Client(MCPServer("shop", log_level=None), read_timeout_seconds=7) as client:
            return client.session._session_read_timeout_seconds

    assert asyncio.run(default_timeout()) == 7
