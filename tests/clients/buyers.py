"""One scenario for every httpx client, and every way in which an answer can reach it."""

import asyncio
import inspect
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from functools import wraps
from importlib import import_module

import httpx
import pytest

from guard402.testing.serving import InProcess, on_loopback
from tests.callers import KINDS
from tests.shop import receipt

EVENT_STREAM = {"content-type": "text/event-stream"}
NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the real CA bundle is slow.
# streamed: chunk by chunk, with no socket. memory: read and closed already, as a mock answers.
MEDIA = ["streamed", "memory", "loopback"]
_QUICK = {("httpx", "streamed"), ("httpx2-async", "streamed")}


def each_buyer(kinds=KINDS, media=MEDIA):
    """Runs an async test with each `buyer`, whose client may be a sync one."""

    def decorate(test):
        ways = [(kind, medium) for kind in kinds for medium in media]
        slow = pytest.mark.slow
        params = [pytest.param(w, id="-".join(w), marks=[] if w in _QUICK else slow) for w in ways]

        @wraps(test)
        def run(**arguments):
            async def main():
                async with arguments["buyer"]:
                    await test(**arguments)

            asyncio.run(main())

        return pytest.mark.parametrize("buyer", params, indirect=True)(run)

    return decorate


ASYNC_KINDS = [kind for kind in KINDS if kind.endswith("-async")]


@pytest.fixture(name="buyer")
def buyer_fixture(request, guard, shop):
    return Buyer(*request.param, guard, shop)


def content(*chunks, status=200, **headers):
    """For `shop.answers`. A chunk may be a function, which is called at that point."""

    def body():
        for chunk in chunks:
            yield (chunk() or b"") if callable(chunk) else chunk

    headers = receipt() | {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda request: httpx.Response(status, headers=headers, content=body())


def open_attempts(guard):
    """The list is the whole process's, so it may hold those of other tests."""
    location = guard._store.location
    return [each for each in guard._ports.attempts.snapshot() if each.key[0] == location]


async def resolved(value):
    return await value if inspect.isawaitable(value) else value


async def cancelled_at(point, coroutine):
    """Runs the coroutine as a task, and cancels it once `point` is set. It does not wait."""
    task = asyncio.create_task(coroutine)
    await asyncio.wait_for(point.wait(), 20)
    assert task.cancel()
    return task


async def pause(point):
    """Sets `point`, and waits to be cancelled."""
    point.set()
    await asyncio.Future()


class Buyer:
    """The shop sells every path but those in `pages`, which gives their free answers."""

    def __init__(self, kind, medium, guard, shop):
        self.library = import_module(kind.removesuffix("-async"))
        self.is_async, self.medium = kind.endswith("-async"), medium
        self.guard, self.shop, self.pages = guard, shop, {}
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        self.origin, self.elsewhere = "https://shop.test", "https://cdn.test"
        if self.medium == "loopback":
            self.origin = self._stack.enter_context(on_loopback(self._web))
            self.elsewhere = self._stack.enter_context(on_loopback(self._web))
        self.url = f"{self.origin}/data"
        self.client = self.new_client(self.guard)

    async def __aexit__(self, *exc_info):
        await self._stack.aclose()

    def new_client(self, guard, **options):
        transport = {
            "streamed": InProcess(self._web),
            "memory": self.library.MockTransport(self._from_memory),
        }.get(self.medium)
        make = self.library.AsyncClient if self.is_async else self.library.Client
        client = guard.wrap(make(**{"transport": transport, "verify": NO_TRUST} | options))
        self._stack.push_async_callback(self.close, client)
        return client

    def _web(self, request):
        return self.pages.get(request.url.path, self.shop)(request)

    def _from_memory(self, request):
        answer = self._web(request)
        body = b"".join(answer.stream)
        return self.library.Response(answer.status_code, headers=answer.headers.raw, content=body)

    async def get(self, url=None, **options):
        return await resolved(self.client.get(url or self.url, **options))

    async def send(self, request, **options):
        return await resolved(self.client.send(request, **options))

    async def open(self):
        return await self.send(self.client.build_request("GET", self.url), stream=True)

    @asynccontextmanager
    async def stream(self):
        response = await self.open()
        try:
            yield response
        finally:
            await self.close(response)

    def reader(self, response, how="bytes", *arguments):
        """Gives a function that reads the next part, or None at the end."""
        if self.is_async:
            parts = getattr(response, f"aiter_{how}")(*arguments)
            return lambda: anext(parts, None)
        parts = getattr(response, f"iter_{how}")(*arguments)
        return lambda: resolved(next(parts, None))

    async def read(self, response):
        return await response.aread() if self.is_async else response.read()

    async def close(self, thing):
        return await thing.aclose() if self.is_async else thing.close()

    def hook(self, event, function, *, reads=False):
        async def async_hook(message):
            if reads:
                await message.aread()
            await resolved(function(message))

        def sync_hook(message):
            if reads:
                message.read()
            function(message)

        self.client.event_hooks[event] = [async_hook if self.is_async else sync_hook]

    async def charges_after_a_repeat(self):
        """Makes the request again, with nothing in its way. Each nonce can be charged once."""
        self.client.event_hooks = {}
        assert (await self.get()).text == "content"
        return len(self.shop.nonces)
