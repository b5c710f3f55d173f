"""The undocumented parts of libraries that the adapters use. Each test fails if one moves."""

import asyncio
from importlib import import_module

import pytest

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


def test_an_mcp_session_keeps_its_default_timeout():
    from mcp import Client
    from mcp.server.mcpserver import MCPServer

    async def default_timeout():
        async with Client(MCPServer("shop", log_level=None), read_timeout_seconds=7) as client:
            return client.session._session_read_timeout_seconds

    assert asyncio.run(default_timeout()) == 7
