"""Whether content counts as delivered. If it does, a repeat is charged; if not, it is free."""

import asyncio
import gc
import gzip
import pickle
import threading
import weakref
import zlib

import httpx
import pytest

from guard402 import payment_of
from guard402.clients.httpx.for_httpx import GuardTransport
from tests.clients.buyers import (
    ASYNC_KINDS,
    EVENT_STREAM,
    buyer_fixture,  # noqa: F401
    cancelled_at,
    content,
    each_buyer,
    open_attempts,
    pause,
)
from tests.shop import URL, receipt

TOKEN, DONE = b"data: token\n\n", b"data: [DONE]\n\n"
STOP = b'event: message_stop\ndata: {"type": "message_stop"}\n\n'
EVENTS = {"content_type": "text/event-stream"}
GZIP = {"content_encoding": "gzip"}


def fail(message):
    raise LookupError


def deflated(*parts):
    """A gzip stream in which each part can be read as soon as it comes."""
    packer = zlib.compressobj(wbits=31)
    return [packer.compress(part) + packer.flush(zlib.Z_SYNC_FLUSH) for part in parts]


@each_buyer()
@pytest.mark.parametrize("how", ["whole", "bytes", "lines", "gzip", "empty"])
async def test_content_that_is_read_to_its_end_is_delivered(buyer, shop, how):
    answers = {"gzip": content(gzip.compress(b"one"), **GZIP), "empty": content()}
    shop.answers = [answers.get(how, content(b"one\n", b"two\n"))]
    response = await buyer.open()
    if how == "whole":
        await buyer.read(response)
    else:
        read = buyer.reader(response, "lines" if how == "lines" else "bytes")
        while await read() is not None:
            pass
    assert (payment_of(response).delivered, type(response)) == (True, buyer.library.Response)
    assert await buyer.charges_after_a_repeat() == 2


@each_buyer(ASYNC_KINDS, ["streamed"])
async def test_asking_again_after_a_corrupt_body_does_not_deliver_it(buyer, shop):
    shop.answers = [content(b"not gzip", **GZIP)]
    read = buyer.reader(await buyer.open())
    with pytest.raises(buyer.library.DecodingError):
        await read()
    assert await read() is None
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer()
@pytest.mark.parametrize(
    ("reads", "raises", "charges"), [(0, 0, 2), (1, 0, 2), (1, 1, 2), (0, 1, 1)]
)
async def test_a_stream_that_its_caller_leaves(buyer, shop, reads, raises, charges):
    shop.answers = [content(b"one", b"two")]
    try:
        async with buyer.stream() as response:
            read = buyer.reader(response)
            if reads:
                await read()
            if raises:
                raise LookupError
    except LookupError:
        pass
    assert await buyer.charges_after_a_repeat() == charges


@each_buyer()
async def test_an_older_error_is_not_held_against_a_stream(buyer):
    try:
        raise LookupError
    except LookupError:
        async with buyer.stream():
            pass
    assert await buyer.charges_after_a_repeat() == 2


@each_buyer()
async def test_a_hook_that_raises_comes_before_any_content(buyer):
    buyer.hook("response", fail)
    with pytest.raises(LookupError):
        await buyer.get()
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer()
async def test_an_auth_flow_that_raises_comes_before_any_content(buyer):
    class Broken(buyer.library.Auth):
        def auth_flow(self, request):
            fail((yield request))

    with pytest.raises(LookupError):
        await buyer.get(auth=Broken())
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer()
async def test_an_auth_flow_that_answers_a_401_pays_once(buyer, shop):
    class Refreshing(buyer.library.Auth):
        def auth_flow(self, request):
            if (yield request).status_code == 401:
                request.headers["authorization"] = "Bearer fresh"
                yield request

    shop.answers = [content(status=401)]
    assert ((await buyer.get(auth=Refreshing())).text, len(shop.nonces)) == ("content", 1)


@each_buyer(media=["streamed", "loopback"])
async def test_a_gzip_stream_that_turns_out_corrupt_is_not_delivered(buyer, shop):
    shop.answers = [content(*deflated(b"one"), b"\xff" * 20, **GZIP)]
    with pytest.raises(buyer.library.DecodingError):
        async with buyer.stream() as response:
            read = buyer.reader(response)
            while await read() is not None:
                pass
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer(media=["loopback"])
async def test_a_body_that_is_cut_short_is_not_delivered(buyer, shop):
    shop.answers = [httpx.Response(200, headers={"content-length": "99"}, content=b"part")]
    with pytest.raises(buyer.library.RemoteProtocolError, match="was sent"):
        async with buyer.stream() as response:
            read = buyer.reader(response)
            while await read() is not None:
                pass
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer()
@pytest.mark.parametrize(("reads", "delivered"), [(True, True), (False, False)])
@pytest.mark.slow
async def test_a_dropped_response_is_delivered_if_any_of_it_was_read(
    buyer, make_guard, shop, reads, delivered
):
    heard = threading.Event()
    guard = make_guard(on_payment=lambda payment: heard.set())
    buyer.client, shop.answers = buyer.new_client(guard), [content(b"one", b"two")]
    response = await buyer.open()
    if reads:
        await buyer.reader(response)()
    del response
    while not heard.is_set():  # Each generator of the response takes a turn of the loop to close.
        gc.collect()
        await asyncio.to_thread(heard.wait, 0.02)
    assert [payment.delivered for payment in guard.payments()] == [delivered]
    assert open_attempts(guard) == []


# Cancellations


@each_buyer(ASYNC_KINDS)
@pytest.mark.parametrize("style", ["block", "generator", "unclosed", "unread", "task per chunk"])
async def test_a_stream_whose_reader_is_cancelled_is_not_delivered(buyer, shop, style):
    shop.answers, point, kept = [content(TOKEN * 3 + DONE, **EVENTS)], asyncio.Event(), []

    async def lines():
        async with buyer.stream() as response:
            async for line in response.aiter_lines():
                yield line

    async def job():
        if style == "block":
            async with buyer.stream() as response:
                async for _ in response.aiter_lines():
                    await pause(point)
        elif style == "generator":
            async for _ in lines():
                await pause(point)
        kept.append(buyer.reader(await buyer.open()))
        if style != "unread":
            await (asyncio.create_task(kept[0]()) if style == "task per chunk" else kept[0]())
        await pause(point)

    task = await cancelled_at(point, job())
    assert await buyer.charges_after_a_repeat() == 1
    await asyncio.wait([task])


@each_buyer(ASYNC_KINDS)
async def test_it_goes_by_the_task_that_reads_and_not_the_one_that_asked(buyer, shop):
    shop.answers, point = [content(TOKEN, TOKEN, **EVENTS)], asyncio.Event()
    read = buyer.reader(await buyer.open())

    async def job():
        await read()
        await pause(point)

    await asyncio.wait([await cancelled_at(point, job())])
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer(ASYNC_KINDS)
async def test_a_reader_that_outlives_its_cancellation_gets_its_delivery(buyer, shop):
    shop.answers, point = [content(b"one", b"two")], asyncio.Event()

    async def job():
        async with buyer.stream() as response:
            with pytest.raises(asyncio.CancelledError):
                await pause(point)
            await response.aread()

    await (await cancelled_at(point, job()))
    assert await buyer.charges_after_a_repeat() == 2


@each_buyer(ASYNC_KINDS)
async def test_a_timeout_around_a_block_is_a_cancellation(buyer, shop):
    shop.answers = [content(TOKEN, TOKEN, **EVENTS)]
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout, buyer.stream() as response:
            async for _ in response.aiter_lines():
                timeout.reschedule(0)
                await asyncio.Future()
    assert await buyer.charges_after_a_repeat() == 1


LINGERING = {
    "done": (2, [TOKEN + DONE], EVENT_STREAM, None),
    "message_stop": (2, [TOKEN, STOP], EVENT_STREAM, None),
    "byte by byte": (2, [bytes([byte]) for byte in TOKEN + STOP], EVENT_STREAM, None),
    "crlf": (2, [(TOKEN + STOP).replace(b"\n", b"\r\n")], EVENT_STREAM, None),
    "gzip": (2, deflated(TOKEN, DONE), EVENT_STREAM | {"content-encoding": "gzip"}, None),
    "wrong type": (2, [TOKEN, DONE], {"content-type": "text/plain"}, None),
    "no closing event": (1, [TOKEN], EVENT_STREAM, None),
    "half of one": (1, [TOKEN, STOP[:30]], EVENT_STREAM, None),
    "quoted": (1, [b'data: "data: [DONE]"\n\n', b"data: [DONE] it said\n\n"], EVENT_STREAM, None),
    "in a file": (1, [b"a log\n" + DONE], {"content-type": "text/plain"}, None),
    "still in the library's buffer": (1, [TOKEN + DONE], EVENT_STREAM, 4096),
}


@each_buyer(ASYNC_KINDS, ["streamed"])
@pytest.mark.parametrize("case", LINGERING)
async def test_a_reader_cancelled_while_the_seller_lingers(buyer, guard, shop, case):
    charges, chunks, headers, chunk_size = LINGERING[case]
    point = asyncio.Event()

    async def body():
        for chunk in chunks:
            yield chunk
        await pause(point)

    def web(request):
        if "payment-signature" not in request.headers or shop.headers:
            return buyer._from_memory(request)
        shop(request)
        return buyer.library.Response(200, headers=headers, content=body())

    async def job():
        async with buyer.stream() as response:
            async for _ in response.aiter_bytes(chunk_size):
                pass

    buyer.client = buyer.new_client(guard, transport=buyer.library.MockTransport(web))
    await asyncio.wait([await cancelled_at(point, job())])
    assert await buyer.charges_after_a_repeat() == charges


# What is left behind, and what else callers do with a response


@each_buyer(ASYNC_KINDS, ["streamed"])
@pytest.mark.slow
async def test_a_task_that_lives_on_keeps_nothing_of_its_purchases(buyer, guard, shop):
    shop.answers = [content(b"read"), content(b"left"), content(b"dropped")]
    task = asyncio.current_task()
    callbacks, responses = len(task._callbacks), [await buyer.get(), await buyer.open()]
    await buyer.close(responses[1])
    responses.append(await buyer.open())
    attempts = [weakref.ref(each.extensions["guard402.attempt"]) for each in responses]
    # The collector may run on any thread.
    await asyncio.to_thread(lambda: (responses.clear(), gc.collect()))
    assert len(task._callbacks) == callbacks
    assert (attempts[0](), attempts[1]()) == (None, None)


@each_buyer(media=["memory"])
async def test_a_response_from_memory_can_be_read_and_pickled_before_it_is_closed(buyer):
    async with buyer.stream() as response:
        assert pickle.loads(pickle.dumps(response)).text == "content"
        assert (list(response.iter_lines()), response.read()) == (["content"], b"content")
    assert payment_of(response).delivered


@pytest.mark.parametrize(("status", "charges"), [(200, 2), (307, 1)])
def test_a_transport_above_the_guard_may_rewrap_the_body(guard, shop, status, charges):
    class Rewrapping(GuardTransport):
        def handle_request(self, request):
            inner = super().handle_request(request)
            return httpx.Response(inner.status_code, headers=inner.headers, stream=inner.stream)

    shop.answers = [httpx.Response(status, headers=receipt() | {"location": "/"}, text="body")]
    client = httpx.Client(transport=Rewrapping(guard, httpx.MockTransport(shop)))
    assert [client.get(URL).text, client.get(URL).text] == ["body", "content"]
    assert len(shop.nonces) == charges


@pytest.mark.slow
@pytest.mark.parametrize(("cancels", "charges"), [(True, 1), (False, 2)])
def test_under_trio(guard, shop, cancels, charges):
    trio = pytest.importorskip("trio")
    from guard402.testing.serving import on_loopback

    async def main(url):
        async with guard.wrap(httpx.AsyncClient(verify=False)) as client:
            with trio.CancelScope() as scope:
                async with client.stream("GET", url) as response:
                    async for _ in response.aiter_bytes():
                        if cancels:
                            scope.cancel()
                        await trio.lowlevel.checkpoint()
            await client.get(url)

    shop.answers = [content(TOKEN, DONE, **EVENTS)]
    with on_loopback(shop) as url:
        trio.run(main, url)
    assert len(shop.nonces) == charges
