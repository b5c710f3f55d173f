"""The undocumented parts of libraries that the adapters use. Each test fails if one moves."""

import asyncio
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


def test_an_mcp_session_keeps_its_default_timeout():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    async def default_timeout():
        async with Client(MCPServer("shop", log_level=None), read_timeout_seconds=7) as client:
            return client.session._session_read_timeout_seconds

    assert asyncio.run(default_timeout()) == 7
