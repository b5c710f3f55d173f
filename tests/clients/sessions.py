"""One scenario for requests and for aiohttp, on real sockets. Each is imported only when used."""

import asyncio
import threading
from contextlib import ExitStack, asynccontextmanager
from functools import wraps
from importlib import import_module
from typing import NamedTuple

import httpx
import pytest

from guard402.testing.serving import on_loopback

LIBRARIES = ["requests", "aiohttp"]


def wire_errors():
    return import_module("requests").RequestException, import_module("aiohttp").ClientError


def hang_up():
    """As a chunk of `content`, it cuts the body short."""
    raise ConnectionError


def hanging_up_on_errors(responder):
    def respond(request):
        try:
            return responder(request)
        except httpx.TransportError:
            return None

    return respond


def in_a_loop(test):
    @wraps(test)
    def run(**arguments):
        asyncio.run(test(**arguments))

    return run


def each_session(*libraries):
    """Runs an async test with a wrapped `session` of each library."""

    def decorate(test):
        @wraps(test)
        def run(**arguments):
            async def main():
                async with arguments["session"] as session:
                    await test(**arguments | {"session": session})

            asyncio.run(main())

        return pytest.mark.parametrize("session", libraries or LIBRARIES, indirect=True)(run)

    return decorate


@pytest.fixture(name="session")
def session_fixture(request, guard):
    return session_of(request.param, guard)


class Web:
    """The shop sells every path but those in `pages`. `elsewhere` is another origin."""

    def __init__(self, shop, stack):
        self.shop, self.pages, self.requests = shop, {}, []
        self.go_on = threading.Event()  # for an answer that stalls
        # A name, since aiohttp's jar takes no cookie from an address.
        self.origin = stack.enter_context(on_loopback(self)).replace("127.0.0.1", "localhost")
        self.url, self._stack = f"{self.origin}/data", stack
        stack.callback(self.go_on.set)

    def __call__(self, request):
        self.requests.append(request)
        return self.pages.get(request.url.path, self.shop)(request)

    def elsewhere(self):
        return self._stack.enter_context(on_loopback(self))

    def stall(self):
        self.go_on.wait(60)

    async def charges_after_a_repeat(self, session):
        """Makes the request again, with nothing in its way. Each nonce can be charged once."""
        assert (await session.get(self.url)).text == "content"
        return len(self.shop.nonces)


@pytest.fixture(name="web")
def web_fixture(shop):
    with ExitStack() as stack:
        yield Web(shop, stack)


class Answer(NamedTuple):
    status: int
    text: str
    response: object


@asynccontextmanager
async def session_of(library, guard=None):
    session = {"requests": Requests, "aiohttp": Aiohttp}[library]()
    if guard:
        assert guard.wrap(session.client) is session.client
    try:
        yield session
    finally:
        await session.end()


class _Session:
    def get(self, url, **options):
        return self.request("GET", url, **options)

    def post(self, url, **options):
        return self.request("POST", url, **options)


class Requests(_Session):
    name = "requests"

    def __init__(self):
        self.client = import_module("requests").Session()
        self.client.trust_env = False

    async def end(self):
        self.client.close()

    async def request(self, method, url, **options):
        response = self.client.request(method, url, **options)
        return Answer(response.status_code, response.text, response)

    async def open(self, url, **options):
        return self.client.get(url, stream=True, **options)

    @asynccontextmanager
    async def stream(self, url):
        with await self.open(url) as response:
            yield response

    def reader(self, response):
        """Gives a function that reads the next chunk, or nothing at the end."""
        chunks = response.iter_content(None)

        async def read():
            return next(chunks, b"")

        return read

    async def read(self, response):
        return response.content

    def hook(self, function, *, reads=False):
        """The options for a request whose response goes to `function` first."""

        def hook(response, **options):
            assert not reads or response.content
            function(response)

        return {"hooks": {"response": hook}}

    def sent_headers(self, response):
        return response.request.headers

    def cookies(self):
        return self.client.cookies.get_dict()

    def generator(self, *chunks):
        return iter(chunks)


class Aiohttp(_Session):
    name = "aiohttp"

    def __init__(self):
        self.client = import_module("aiohttp").ClientSession()

    async def end(self):
        await self.client.close()

    async def request(self, method, url, **options):
        async with self.client.request(method, url, **options) as response:
            return Answer(response.status, await response.text(), response)

    async def open(self, url, **options):
        return await self.client.get(url, **options)

    def stream(self, url):
        return self.client.get(url)

    def reader(self, response):
        return response.content.readany

    async def read(self, response):
        return await response.read()

    def hook(self, function, *, reads=False):
        async def middleware(request, handler):
            response = await handler(request)
            assert not reads or await response.read()
            function(response)
            return response

        return {"middlewares": [middleware]}

    def sent_headers(self, response):
        return response.request_info.headers

    def cookies(self):
        return {cookie.key: cookie.value for cookie in self.client.cookie_jar}

    async def generator(self, *chunks):
        for chunk in chunks:
            yield chunk
