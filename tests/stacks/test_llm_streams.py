"""Streams of the real OpenAI and Anthropic packages that end in other ways than at their end."""

import asyncio
import threading
from importlib import import_module

import httpx
import httpx2
import pytest

from guard402.testing.serving import on_loopback
from tests.clients.buyers import EVENT_STREAM, cancelled_at, pause, resolved
from tests.shop import receipt
from tests.stacks.test_llm_sdks import Anthropic, OpenAI


class Model:
    """It sends all its events in one piece, as the official sellers do."""

    def __init__(self, api, guard, shop):
        self.api, self._guard, self._shop = api, guard, shop
        self.may_close = threading.Event()
        self.may_close.set()
        self.url = None

    def __call__(self, request):
        answer = self._shop(request)
        if not answer.is_success:
            return answer
        return httpx.Response(200, headers=receipt() | EVENT_STREAM, content=self._events())

    def _events(self):
        yield (self.api.event("word") * 5 + self.api.last_event).encode()
        self.may_close.wait(30)

    async def stream(self, prefix="Async"):
        http = self._guard.wrap(getattr(httpx2, f"{prefix}Client")(verify=False, timeout=30))
        make = getattr(import_module(self.api.package), prefix + self.api.client_name)
        client = make(base_url=self.url, api_key="unused", http_client=http)
        return await resolved(self.api.create(client, stream=True))

    async def charges_after_a_repeat(self):
        self.may_close.set()
        assert "".join([self.api.word(chunk) async for chunk in await self.stream()]) == "word" * 5
        return len(self._shop.nonces)


pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=[OpenAI, Anthropic])
def model(request, guard, shop):
    model = Model(request.param(), guard, shop)
    with on_loopback(model) as model.url:
        yield model
        model.may_close.set()


@pytest.mark.parametrize("in_a_block", [False, True])
async def test_three_cancellations_between_events_are_charged_once(model, in_a_block):
    async def read(stream, point):
        async for _ in stream:
            await pause(point)

    async def job(point):
        if not in_a_block:
            await read(await model.stream(), point)
        async with await model.stream() as stream:
            await read(stream, point)

    tasks = [await cancelled_at(point := asyncio.Event(), job(point)) for _ in range(3)]
    assert await model.charges_after_a_repeat() == 1
    assert await model.charges_after_a_repeat() == 2
    await asyncio.wait(tasks)


async def test_a_timeout_between_the_events_of_a_block_is_charged_once(model):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, await model.stream() as stream:
            async for _ in stream:
                timeout.reschedule(0)
                await asyncio.Future()
    assert await model.charges_after_a_repeat() == 1


async def test_a_slow_close_after_the_closing_event_blocks_no_repeat(model, guard):
    model.may_close.clear()

    async def job():
        return [chunk async for chunk in await model.stream()]

    # OpenAI's stops waiting by itself. Anthropic's waits until its caller gives up.
    task = asyncio.create_task(job())
    async with asyncio.timeout(20):
        while not (task.done() or any(payment.delivered for payment in guard.payments())):
            await asyncio.wait([task], timeout=0.01)
    task.cancel()
    await asyncio.wait([task])
    assert guard.payments(undelivered=True) == []
    assert await model.charges_after_a_repeat() == 2


@pytest.mark.parametrize("closes", [False, True])
async def test_a_break_is_a_delivery(model, closes):
    async def job():
        stream = await model.stream()
        async for _ in stream:
            break
        if closes:
            await stream.close()

    await asyncio.create_task(job())
    assert await model.charges_after_a_repeat() == 2


async def test_a_break_from_a_sync_stream_is_a_delivery(model, guard):
    with await model.stream(prefix="") as stream:
        for _ in stream:
            break
    assert [payment.delivered for payment in guard.payments()] == [True]
