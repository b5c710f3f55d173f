"""A payment lapses only on proof that no request header was written, on any try."""

import asyncio
import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import respx

from guard402.io.runtime import run_sync
from tests.clients.buyers import (
    ASYNC_KINDS,
    NO_TRUST,
    buyer_fixture,  # noqa: F401
    cancelled_at,
    each_buyer,
    resolved,
)
from tests.shop import URL

on_sockets = each_buyer(media=["loopback"])


def standing(guard):
    return [payment.state for payment in guard.payments()], str(guard.budgets()[0].spent)


def assert_lapsed(guard):
    assert ([payment.state for payment in guard.payments()], guard.budgets()[0].spent) == (
        ["lapsed"],
        0,
    )


def assert_counted(guard):
    assert standing(guard) == (["exposed"], "0.01")


@contextmanager
def refusing_port():
    """Bound, so that nobody else gets it, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def use_transport(buyer, send):
    """`send(request, forward)` is a coroutine that stands between the guard and the network."""
    library = buyer.library
    if buyer.is_async:

        class Transport(library.AsyncHTTPTransport):
            async def handle_async_request(self, request):
                return await send(request, super().handle_async_request)
    else:

        class Transport(library.HTTPTransport):
            def handle_request(self, request):
                forward = super().handle_request
                return run_sync(send(request, lambda each: resolved(forward(each))))

    buyer.client = buyer.new_client(buyer.guard, transport=Transport(verify=NO_TRUST))


def is_paid(request):
    return "payment-signature" in request.headers


async def refused(request, forward):
    with refusing_port() as port:
        request.url = request.url.copy_with(port=port)
        return await forward(request)


def with_a_full_pool(buyer, make_guard, pool_timeout):
    """Another stream takes the client's one connection while the payment is being approved."""
    library, held = buyer.library, []
    buyer.pages["/slow"] = lambda request: httpx.Response(200, text="unread")

    def take_the_connection(decision):
        request = buyer.client.build_request("GET", f"{buyer.origin}/slow")
        if not buyer.is_async:
            return held.append(buyer.client.send(request, stream=True)) is None

        async def take():
            return held.append(await buyer.client.send(request, stream=True)) is None

        return take()

    guard = make_guard(approve_above="0.001", approver=take_the_connection)
    timeout, limits = library.Timeout(20, pool=pool_timeout), library.Limits(max_connections=1)
    buyer.client = buyer.new_client(guard, timeout=timeout, limits=limits)
    return guard


@on_sockets
async def test_a_payment_that_times_out_in_the_pool_lapses(buyer, make_guard, shop):
    guard = with_a_full_pool(buyer, make_guard, 0.2)
    with pytest.raises(buyer.library.PoolTimeout, match="was never sent, and costs nothing"):
        await buyer.get()
    assert_lapsed(guard)
    assert (shop.headers, guard.payments(undelivered=True)) == ([], [])


@each_buyer(ASYNC_KINDS, ["loopback"])
async def test_a_payment_that_is_cancelled_in_the_pool_lapses(buyer, make_guard, shop):
    guard = with_a_full_pool(buyer, make_guard, None)
    inner, point = buyer.client._transport._inner, asyncio.Event()
    forward = inner.handle_async_request
    inner.handle_async_request = lambda each: (is_paid(each) and point.set()) or forward(each)
    await asyncio.wait([await cancelled_at(point, buyer.get())])
    assert_lapsed(guard)


@each_buyer(ASYNC_KINDS, ["streamed"])
async def test_a_payment_that_is_cancelled_during_its_commit_lapses(buyer, guard, shop):
    loop, write = asyncio.get_running_loop(), guard._store.write
    point, go_on = asyncio.Event(), threading.Event()

    def slow_commit(work, **options):
        result = write(work, **options)
        if guard.payments():
            loop.call_soon_threadsafe(point.set)
            go_on.wait(20)
        return result

    guard._store.write = slow_commit
    task = await cancelled_at(point, buyer.get())
    go_on.set()
    await asyncio.wait([task])
    assert_lapsed(guard)
    assert (len(shop.headers), await buyer.charges_after_a_repeat()) == (0, 1)


@on_sockets
async def test_a_refused_connection_lapses_and_its_retry_counts_once(buyer, guard, shop):
    plain = buyer.client
    use_transport(buyer, lambda each, send: refused(each, send) if is_paid(each) else send(each))
    with pytest.raises(buyer.library.ConnectError, match="was never sent"):
        await buyer.get()
    assert_lapsed(guard)
    buyer.client = plain
    assert (await buyer.charges_after_a_repeat(), str(guard.budgets()[0].spent)) == (1, "0.01")


@on_sockets
async def test_a_proxy_that_refuses_to_connect_never_sees_the_payment(buyer, guard, shop):
    library = buyer.library
    make = library.AsyncHTTPTransport if buyer.is_async else library.HTTPTransport
    # The test's own server stands in as the proxy, and answers CONNECT with a 501.
    proxied = make(proxy=buyer.elsewhere, verify=NO_TRUST)

    async def send(request, forward):
        if not is_paid(request):
            return await forward(request)
        request.url = request.url.copy_with(scheme="https")
        tunnel = proxied.handle_async_request if buyer.is_async else proxied.handle_request
        return await resolved(tunnel(request))

    use_transport(buyer, send)
    with pytest.raises(library.ProxyError, match="was never sent"):
        await buyer.get()
    assert_lapsed(guard)


@on_sockets
async def test_a_transport_whose_first_try_reached_the_seller_frees_nothing(buyer, guard, shop):
    async def retrying(request, forward):
        try:
            return await forward(request)
        except buyer.library.TransportError:
            return await refused(request, forward)

    shop.answers = [lambda request: None]
    use_transport(buyer, retrying)
    with pytest.raises(buyer.library.ConnectError, match="was sent"):
        await buyer.get()
    assert_counted(guard)


@on_sockets
async def test_a_transport_whose_trace_was_replaced_frees_nothing(buyer, guard, shop):
    inner, name = buyer.client._transport._inner, "handle_request"
    name = "handle_async_request" if buyer.is_async else name
    forward = getattr(inner, name)

    async def own_trace(step, details):
        pass

    def instrumented(request):
        request.extensions["trace"] = own_trace if buyer.is_async else lambda *_: None
        return forward(request)

    setattr(inner, name, instrumented)
    shop.answers = [lambda request: None]
    with pytest.raises(buyer.library.TransportError, match="was sent"):
        await buyer.get()
    assert_counted(guard)


@on_sockets
async def test_an_unsent_retry_of_a_payment_that_was_sent_frees_nothing(buyer, guard, shop):
    shop.answers = [httpx.Response(502)]
    await buyer.get()
    use_transport(buyer, lambda each, send: refused(each, send) if is_paid(each) else send(each))
    with pytest.raises(buyer.library.ConnectError, match="was sent"):
        await buyer.get()
    assert_counted(guard)


@each_buyer(ASYNC_KINDS, ["loopback"])
async def test_a_send_that_was_left_running_is_stopped_once_the_payment_lapses(buyer, guard, shop):
    point, go_on, sends = asyncio.Event(), asyncio.Event(), []

    async def slow_connect(step, details):
        if sends and step == "connection.connect_tcp.complete":
            point.set()
            await go_on.wait()

    async def shielding(request, forward):
        if not is_paid(request):
            return await forward(request)
        sends.append(asyncio.create_task(forward(request)))
        return await asyncio.shield(sends[0])

    use_transport(buyer, shielding)
    await asyncio.wait([await cancelled_at(point, buyer.get(extensions={"trace": slow_connect}))])
    go_on.set()
    await asyncio.gather(*sends, return_exceptions=True)
    assert_lapsed(guard)
    assert shop.headers == []


@each_buyer(media=["streamed", "memory"])
async def test_the_type_of_a_mocks_error_proves_nothing(buyer, guard, shop):
    shop.answers = [buyer.library.ConnectError("refused")]
    with pytest.raises(buyer.library.ConnectError, match="was sent"):
        await buyer.get()
    assert_counted(guard)


def test_nor_does_it_under_respx(guard, shop):
    shop.answers = [httpx.ConnectError("refused")]
    with respx.mock() as web, pytest.raises(httpx.ConnectError, match="was sent"):
        web.get(URL).mock(side_effect=shop)
        guard.wrap(httpx.Client(verify=NO_TRUST)).get(URL)
    assert_counted(guard)


@on_sockets
async def test_the_callers_own_trace_sees_both_requests(buyer):
    steps = []

    async def note(step, details):
        steps.append(step)

    trace = note if buyer.is_async else lambda step, details: steps.append(step)
    response = await buyer.get(extensions={"trace": trace})
    assert steps.count("http11.send_request_headers.started") == 2
    assert response.request.extensions["trace"] is trace
