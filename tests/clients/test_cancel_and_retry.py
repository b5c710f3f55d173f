"""A call is cancelled and repeated at once, at each point where it waits. It is charged once."""

import asyncio
import itertools
import secrets
import subprocess
import sys
import types

import httpx
import pytest

from guard402.serving.tools import AgentTools
from guard402.testing.serving import on_loopback
from tests.clients.buyers import (
    ASYNC_KINDS,
    buyer_fixture,  # noqa: F401
    cancelled_at,
    content,
    each_buyer,
    open_attempts,
    pause,
)
from tests.clients.test_conformance import McpClient


@types.coroutine
def stepped(coroutine, on_wait):
    """Runs the coroutine, and calls `on_wait` each time that it suspends."""
    resume, value = coroutine.send, None
    while True:
        try:
            waiting_for = resume(value)
        except StopIteration as end:
            return end.value
        on_wait()
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def cancel_at_wait(number, call):
    """False if the call ended before that wait. The repeat starts before the cancellation lands."""
    waits, repeats = itertools.count(1), []

    def cancel_and_repeat():
        if not first.done():
            repeats.append(asyncio.create_task(call()))
            first.cancel()

    def on_wait():
        if next(waits) == number:
            asyncio.get_running_loop().call_soon(cancel_and_repeat)

    async def run():
        return await stepped(call(), on_wait)

    first = asyncio.create_task(run())
    await asyncio.wait([first])
    await asyncio.gather(*repeats)
    # anyio's own connecting can swallow a cancellation, and then both calls get their content.
    return bool(repeats), 1 if first.cancelled() or not repeats else 2


async def at_every_wait(guard, shop, call):
    """`call(n)` makes the request for purchase number n."""
    purchases = 0
    for number in itertools.count(1):
        was_cancelled, answers = await cancel_at_wait(number, lambda n=number: call(n))
        purchases += answers
        assert len(shop.nonces) == purchases, f"cancelled at wait {number}"
        if not was_cancelled:
            break
    assert number > 3  # It waits at least to plan, to commit and to record the outcome.
    assert (guard.payments(undelivered=True), open_attempts(guard)) == ([], [])


@each_buyer(ASYNC_KINDS)
@pytest.mark.parametrize("path", ["/data", "/moved"])
async def test_with_httpx(buyer, guard, shop, path):
    def moved(request):
        answer = shop(request)
        return content(status=302, location="/file")(request) if answer.is_success else answer

    buyer.pages = {"/moved": moved, "/file": lambda request: httpx.Response(200, text="content")}

    async def call(number):
        response = await buyer.get(f"{buyer.origin}{path}?n={number}", follow_redirects=True)
        assert response.text == "content"

    await at_every_wait(guard, shop, call)


@pytest.mark.slow
def test_with_mcp(guard, shop):
    from mcp import Client

    from guard402.mcp import wrap

    async def main():
        server = McpClient("mcp", guard, shop)._server
        async with wrap(guard, Client(server), server="shop") as client:

            async def call(number):
                assert not (await client.call_tool("data", {"n": number})).is_error

            await at_every_wait(guard, shop, call)

    asyncio.run(main())


@pytest.mark.slow
def test_with_the_fetch_tool_through_a_redirect(guard, shop):
    tools = AgentTools(guard, allow_private=True)

    def web(request):
        if request.url.path == "/file":
            return httpx.Response(200, text="content")
        answer = shop(request)
        return content(status=302, location="/file")(request) if answer.is_success else answer

    async def call(number):
        assert (await tools.fetch(f"{url}/?n={number}", None, None, None))["body"] == "content"

    with on_loopback(web) as url:
        asyncio.run(at_every_wait(guard, shop, call))


REPEAT = """
import sys, httpx, guard402
key, store, url = sys.stdin.read().split()
with guard402.Guard([guard402.EvmSigner.from_key(key)], store=store) as guard:
    guard.wrap(httpx.Client(verify=False)).get(url).raise_for_status()
"""


@each_buyer(ASYNC_KINDS, ["loopback"])
async def test_from_another_process_after_a_stream_that_nothing_closes(
    buyer, make_guard, shop, store
):
    key, point, kept = secrets.token_hex(32), asyncio.Event(), []
    buyer.client, shop.answers = buyer.new_client(make_guard(key)), [content(b"one", b"two")]

    async def job():
        kept.append(buyer.reader(await buyer.open()))
        await kept[0]()
        await pause(point)

    await asyncio.wait([await cancelled_at(point, job())])
    # This blocks the loop, so nothing that was left for it can help.
    given = f"{key} {store} {buyer.url}"
    subprocess.run([sys.executable, "-c", REPEAT], input=given, text=True, check=True)
    assert (len(shop.headers), len(shop.nonces)) == (2, 1)
