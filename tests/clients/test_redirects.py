"""A payment that is answered with a redirect."""

import asyncio
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from guard402 import PaymentRefused, payment_of
from tests.clients.buyers import (
    ASYNC_KINDS,
    buyer_fixture,  # noqa: F401
    cancelled_at,
    content,
    each_buyer,
    pause,
)
from tests.shop import URL


def page(status=200, **headers):
    return lambda request: httpx.Response(status, headers=headers, text="page")


@each_buyer()
@pytest.mark.parametrize("hook_reads", [False, True])
@pytest.mark.parametrize(
    ("status", "within_origin", "charges"),
    [(302, True, 2), (307, False, 2), (307, True, 1), (308, True, 1)],
)
async def test_a_redirect_that_is_not_followed(
    buyer, shop, status, within_origin, charges, hook_reads
):
    location = "/file" if within_origin else f"{buyer.elsewhere}/file"
    shop.answers = [content(b"moved", status=status, location=location)]
    buyer.hook("response", id, reads=hook_reads)
    response = await buyer.get()
    assert (response.text, type(response)) == ("moved", buyer.library.Response)
    assert payment_of(response).delivered == (charges == 2)
    assert await buyer.charges_after_a_repeat() == charges


@each_buyer()
@pytest.mark.parametrize("hook_reads", [False, True])
@pytest.mark.parametrize(("last", "charges"), [(200, 2), (503, 1)])
async def test_a_chain_that_is_followed_is_as_its_last_hop(
    buyer, make_guard, shop, last, charges, hook_reads
):
    heard = []
    buyer.client = buyer.new_client(make_guard(on_payment=heard.append))
    buyer.hook("response", id, reads=hook_reads)
    shop.answers = [content(status=307, location="/one")]
    buyer.pages = {"/one": page(302, location=f"{buyer.elsewhere}/two"), "/two": page(last)}
    response = await buyer.get(follow_redirects=True)
    assert (response.status_code, heard) == (last, [payment_of(response)])
    assert [hop.status_code for hop in pickle.loads(pickle.dumps(response)).history] == [307, 302]
    assert await buyer.charges_after_a_repeat() == charges


@each_buyer(media=["streamed", "loopback"])
async def test_a_last_hop_that_never_answers_leaves_the_payment_counted(buyer, guard, shop):
    shop.answers, buyer.pages["/file"] = [content(status=302, location="/file")], lambda _: None
    with pytest.raises(buyer.library.TransportError, match="was sent"):
        await buyer.get(follow_redirects=True)
    assert [payment.state for payment in guard.payments(undelivered=True)] == ["settled"]
    assert await buyer.charges_after_a_repeat() == 1


@each_buyer()
async def test_a_trailing_slash_is_charged_once_and_the_refusal_names_the_url(buyer, shop):
    shop.answers = [content(status=307, location="/data?key=secret")] * 3
    for _ in range(3):
        with pytest.raises(PaymentRefused, match="paid-redirect") as refusal:
            await buyer.get(f"{buyer.url}/", follow_redirects=True)
    assert f"Ask for {buyer.url}," in str(refusal.value) and "secret" not in str(refusal.value)
    assert (len(shop.headers), len(shop.nonces)) == (3, 1)


@each_buyer()
@pytest.mark.parametrize("cause", ["too many", "request hook", "bad location"])
async def test_a_redirect_that_the_client_gives_up_on_is_not_delivered(buyer, shop, cause):
    def stop_at_the_target(request):
        if cause == "request hook" and request.url.path == "/loop":
            raise buyer.library.RequestError("not there")

    location = "https://shop.test:port/" if cause == "bad location" else "/loop"
    shop.answers = [content(status=302, location=location)]
    buyer.pages["/loop"], buyer.client.max_redirects = page(302, location="/loop"), 2
    buyer.hook("request", stop_at_the_target)
    with pytest.raises(buyer.library.RequestError) as kept:  # It keeps the response alive.
        await buyer.get(follow_redirects=True)
    assert (await buyer.charges_after_a_repeat(), bool(kept)) == (1, True)


@each_buyer(ASYNC_KINDS)
async def test_too_many_redirects_and_a_retry_in_a_new_task(buyer, shop):
    shop.answers, buyer.client.max_redirects = [content(status=302, location="/file")], 0
    first = asyncio.create_task(buyer.get(follow_redirects=True))
    await asyncio.wait([first])
    assert isinstance(first.exception(), buyer.library.TooManyRedirects)
    assert await buyer.charges_after_a_repeat() == 1


@pytest.mark.slow
def test_too_many_redirects_and_a_retry_on_another_thread(guard, shop):
    shop.answers = [content(status=302, location="/file")]
    client = shop.client(guard, follow_redirects=True, max_redirects=0)
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(client.get, URL).exception()
        assert (type(error), client.get(URL).text) == (httpx.TooManyRedirects, "content")
    assert len(shop.nonces) == 1


@pytest.mark.slow
def test_too_many_redirects_is_recorded_though_nothing_else_happens(make_guard, shop):
    heard = threading.Event()
    guard = make_guard(on_payment=lambda payment: heard.set())
    shop.answers = [content(status=302, location="/file")]
    with pytest.raises(httpx.TooManyRedirects) as kept:
        shop.client(guard, follow_redirects=True, max_redirects=0).get(URL)
    assert heard.wait(20) and kept
    assert len(guard.payments(undelivered=True)) == 1


@each_buyer(ASYNC_KINDS, ["streamed"])
async def test_an_equal_call_between_two_hops_is_another_purchase(buyer, shop):
    between, go_on = asyncio.Event(), asyncio.Event()

    async def slow_hook(request):
        if request.url.path == "/file":
            between.set()
            await go_on.wait()

    shop.answers, buyer.pages["/file"] = [content(status=302, location="/file")], page()
    buyer.hook("request", slow_hook)
    first = asyncio.create_task(buyer.get(follow_redirects=True))
    await between.wait()
    ask = shop.ask
    shop.ask = lambda request: go_on.set() or ask(request)
    assert ((await buyer.get()).text, (await first).text) == ("content", "page")
    assert len(shop.nonces) == 2


@each_buyer(ASYNC_KINDS)
@pytest.mark.parametrize("event", ["request", "response"])
async def test_a_call_cancelled_at_a_later_hop_is_not_delivered(buyer, shop, event):
    point = asyncio.Event()
    shop.answers, buyer.pages["/file"] = [content(status=302, location="/file")], page()
    buyer.hook(event, lambda message: message.url.path == "/file" and pause(point))
    task = await cancelled_at(point, buyer.get(follow_redirects=True))
    assert await buyer.charges_after_a_repeat() == 1
    await asyncio.wait([task])


@each_buyer()
@pytest.mark.parametrize(("status", "last", "charges"), [(307, 200, 2), (302, 503, 1)])
async def test_a_redirect_that_is_followed_by_hand_is_as_its_last_hop(
    buyer, shop, status, last, charges
):
    shop.answers, buyer.pages["/file"] = [content(status=status, location="/file")], page(last)
    await buyer.send((await buyer.get()).next_request)
    assert await buyer.charges_after_a_repeat() == charges


@each_buyer()
async def test_asking_for_the_last_hop_again_takes_no_delivery_back(buyer, shop):
    shop.answers, buyer.pages["/file"] = [content(status=302, location="/file")], page()
    response = await buyer.get(follow_redirects=True)
    buyer.pages["/file"] = page(410)
    assert (await buyer.send(response.request)).status_code == 410
    assert await buyer.charges_after_a_repeat() == 2
