"""One blocking face on the sync and async clients of httpx and httpx2."""

import asyncio
import ssl
from functools import cache, partialmethod
from importlib import import_module

KINDS = ["httpx", "httpx-async", "httpx2", "httpx2-async"]


@cache
def _no_trust():
    """Loading the real CA bundle would take most of each test's time."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Caller:
    def __init__(self, kind, guard, handler=None, **options):
        self.library = import_module(kind.removesuffix("-async"))
        self.is_async = kind.endswith("-async")
        self._runner = asyncio.Runner()
        if handler is not None:
            options["transport"] = self.library.MockTransport(self._adapted(handler))
        client = self.library.AsyncClient if self.is_async else self.library.Client
        self.client = guard.wrap(client(**{"verify": _no_trust()} | options))

    def _adapted(self, handler):
        """`handler` answers with an httpx response, whichever library asks."""

        def answer(request):
            response = handler(request)
            stream = self.library.ByteStream(b"".join(response.stream))
            return self.library.Response(
                response.status_code, headers=response.headers.raw, stream=stream
            )

        return answer

    def wait(self, result):
        return self._runner.run(result) if self.is_async else result

    def request(self, method, url, **options):
        return self.wait(self.client.request(method, url, **options))

    get = partialmethod(request, "GET")
    post = partialmethod(request, "POST")

    def chunks(self, *chunks):
        """A request body that can be read only once."""

        async def later():
            for chunk in chunks:
                yield chunk

        return later() if self.is_async else (chunk for chunk in chunks)

    def first_chunk(self, url, then=lambda: None):
        """Read one chunk of a response, call `then`, and close it."""
        response = self.wait(self.client.send(self.client.build_request("GET", url), stream=True))

        async def read():
            chunks = response.aiter_bytes()
            chunk = await anext(chunks)
            then()
            await response.aclose()
            await chunks.aclose()
            return chunk

        if self.is_async:
            return self.wait(read())
        chunks = response.iter_bytes()
        chunk = next(chunks)
        then()
        response.close()
        return chunk

    def close(self):
        self.wait(self.client.aclose() if self.is_async else self.client.close())
        self._runner.close()
