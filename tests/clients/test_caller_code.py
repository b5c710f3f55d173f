"""Hooks, auth flows, inner transports and event loops that callers put around the guard."""

import asyncio
import gc
import threading

import httpx
import pytest

from guard402 import PaymentRefused
from tests.shop import URL, receipt


def test_a_response_hook_that_raises_leaves_the_purchase_open(connect, guard, shop):
    def hook(response):
        raise LookupError("a bug in the hook")

    caller = connect(guard, shop, event_hooks={"response": [hook]})
    for _ in range(3):
        with pytest.raises(LookupError):
            caller.get(URL)
    assert (len(shop.headers), len(shop.nonces)) == (3, 1)


@pytest.mark.parametrize("reads", [False, True])
def test_a_stream_that_the_caller_leaves_by_an_error_is_delivered_once_it_was_read(
    guard, shop, reads
):
    shop.answers = [httpx.Response(200, content=iter([b"one", b"two"]))]
    with pytest.raises(LookupError), shop.client(guard).stream("GET", URL) as response:
        if reads:
            next(response.iter_bytes())
        raise LookupError
    assert guard.payments()[0].delivered == reads


def test_a_stream_that_is_collected_during_a_transaction_is_delivered(make_guard, shop, alerts):
    recorded = threading.Event()
    guard = make_guard(on_payment=lambda payment: recorded.set())
    shop.answers = [httpx.Response(200, content=iter([b"one", b"two"]))]

    def chunks():
        with shop.client(guard).stream("GET", URL) as response:
            yield from response.iter_bytes()

    cycle = [chunks()]
    cycle.append(cycle)
    next(cycle[0])
    held = [cycle]
    del cycle
    guard._store.write(lambda ledger: (held.clear(), gc.collect()))

    assert recorded.wait(5)
    assert (guard.payments()[0].delivered, alerts) == (True, [])


@pytest.mark.parametrize("status", [401, 403])
def test_an_auth_flow_does_not_buy_a_redirect_twice(connect, guard, shop, status):
    def web(request):
        return httpx.Response(status) if request.url.path == "/file" else shop(request)

    shop.answers = [httpx.Response(302, headers=receipt() | {"location": "/file"})]
    caller = connect(guard, web, follow_redirects=True)

    class Refreshing(caller.library.Auth):
        def auth_flow(self, request):
            if (yield request).status_code == status:
                request.headers["authorization"] = "Bearer fresh"
                yield request

    with pytest.raises(PaymentRefused) as refusal:
        caller.get(URL, auth=Refreshing())
    assert (refusal.value.code, len(shop.headers)) == ("paid-redirect", 1)
    assert f"answered {status}" in str(refusal.value)
    assert caller.get(URL).text == "content"


def test_a_sync_client_inside_a_running_loop_awaits_async_callbacks(make_guard, shop):
    seen = []

    async def note(event):
        await asyncio.sleep(0)
        seen.append(type(event).__name__)
        return True

    async def notebook_cell():
        guard = make_guard(approve_above="0.001", approver=note, on_payment=note)
        return shop.client(guard).get(URL).text

    assert (asyncio.run(notebook_cell()), seen) == ("content", ["Decision", "Payment"])


def test_an_inner_transport_that_was_entered_is_exited(guard):
    exits = []

    class Inner(httpx.BaseTransport, httpx.AsyncBaseTransport):
        def __exit__(self, *exc_info):
            exits.append("sync")

        async def __aexit__(self, *exc_info):
            exits.append("async")

    async def use():
        async with guard.wrap(httpx.AsyncClient(transport=Inner())):
            pass

    with guard.wrap(httpx.Client(transport=Inner())):
        asyncio.run(use())
    assert exits == ["async", "sync"]


def test_a_call_cancelled_while_an_error_is_recorded_frees_its_connection(guard, shop):
    closed = []

    class Stream(httpx.AsyncByteStream):
        async def aclose(self):
            closed.append(True)

    def answer(request):
        asyncio.current_task().cancel()
        return httpx.Response(502, stream=Stream())

    shop.answers = [answer]
    client = guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(shop)))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(client.get(URL))
    assert closed == [True]


@pytest.mark.parametrize(
    ("denied", "path"),
    [
        ("/admin", "/%61dmin"),
        ("/admin", "//admin"),
        ("/admin", "/admin%2Fusers"),
        ("/café", "/café"),
        ("/caf%c3%a9", "/café"),
    ],
)
def test_a_denied_path_is_denied_however_it_is_spelt(make_guard, shop, denied, path):
    guard = make_guard(deny_hosts=[f"shop.test{denied}"])
    assert shop.refusal(guard, f"https://shop.test{path}").code == "host-denied"
