"""What every client adapter must do. A new adapter needs an entry in `CLIENTS`."""

import asyncio
import json
import threading
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import httpx
import pytest

import guard402
from guard402 import PaymentFailed, PaymentRefused
from guard402.io.runtime import AsyncRuntime
from guard402.model.encoding import decode_header
from guard402.testing.serving import on_loopback
from tests.callers import KINDS, Caller
from tests.clients.sessions import LIBRARIES, hanging_up_on_errors, session_of, wire_errors
from tests.shop import URL, challenge, encode, option, paywall


class Result(NamedTuple):
    is_content: bool
    text: str
    payment: object
    challenge: dict | None = None


def headers_for(key, own_payment):
    headers = {"Idempotency-Key": key} if key else {}
    return headers | ({"PAYMENT-SIGNATURE": encode(own_payment)} if own_payment else {})


def result_of(is_content, text, response):
    asked = response.headers.get("PAYMENT-REQUIRED")
    return Result(is_content, text, guard402.payment_of(response), asked and decode_header(asked))


class HttpxClient:
    def __init__(self, kind, guard, shop):
        self._caller = Caller(kind, guard, shop)
        self.close = self._caller.close
        self.can_be_cancelled = self._caller.is_async

    def call(self, key=None, own_payment=None):
        response = self._caller.get(URL, headers=headers_for(key, own_payment))
        return result_of(response.is_success, response.text, response)


class McpClient:
    """Its tool relays each call to the shop, so that one seller serves every adapter."""

    can_be_cancelled = True

    def __init__(self, kind, guard, shop):
        from mcp.server.mcpserver import Context, MCPServer
        from mcp.types import CallToolResult, TextContent

        self._guard, self._server = guard, MCPServer("shop", log_level=None)

        @self._server.tool()
        async def data(ctx: Context) -> CallToolResult:
            payment = dict(ctx.request_context.meta or {}).get("x402/payment")
            headers = {"PAYMENT-SIGNATURE": encode(payment)} if payment else {}
            answer = shop(httpx.Request("GET", URL, headers=headers))
            asked = answer.headers.get("PAYMENT-REQUIRED")
            return CallToolResult(
                content=[TextContent(type="text", text=answer.text)],
                structured_content=asked and decode_header(asked),
                is_error=answer.is_error,
            )

    def call(self, key=None, own_payment=None):
        from mcp import Client

        from guard402.mcp import payment_of, wrap

        meta = {"guard402/idempotency-key": key} if key else {}
        meta |= {"x402/payment": own_payment} if own_payment else {}

        async def run():
            async with wrap(self._guard, Client(self._server), server="shop") as client:
                [result] = await asyncio.gather(
                    client.call_tool("data", meta=meta), return_exceptions=True
                )
                return result

        result = asyncio.run(run())
        if isinstance(result, BaseException):
            raise result
        document = result.structured_content or {}
        asked = document if "accepts" in document else None
        return Result(not result.is_error, result.content[0].text, payment_of(result), asked)

    def close(self):
        pass


class SessionClient:
    """requests or aiohttp, on a real socket."""

    def __init__(self, kind, guard, shop):
        self._kind, self._guard, self._stack = kind, guard, ExitStack()
        self._url = self._stack.enter_context(on_loopback(hanging_up_on_errors(shop))) + "/data"
        self.close, self.can_be_cancelled = self._stack.close, kind == "aiohttp"

    def call(self, key=None, own_payment=None):
        async def run():
            async with session_of(self._kind, self._guard) as session:
                return await session.post(self._url, headers=headers_for(key, own_payment))

        answer = asyncio.run(run())
        return result_of(answer.status < 400, answer.text, answer.response)


CLIENTS = dict.fromkeys(KINDS, HttpxClient) | {"mcp": McpClient}
CLIENTS |= dict.fromkeys(LIBRARIES, SessionClient)


@pytest.fixture(
    params=[pytest.param(kind, marks=[pytest.mark.slow] * (kind in LIBRARIES)) for kind in CLIENTS]
)
def client_of(request):
    return lambda guard, shop: closing(CLIENTS[request.param](request.param, guard, shop))


@pytest.fixture
def client(client_of, guard, shop):
    with client_of(guard, shop) as client:
        yield client


@pytest.mark.parametrize("status", [200, 402, 500])
def test_an_answer_with_no_challenge_passes_through(client, shop, home, status):
    shop.ask = lambda request: httpx.Response(status, text="as it came")
    assert (client.call(), home.exists()) == (Result(status == 200, "as it came", None), False)


def test_content_is_delivered_with_its_payment(client, guard):
    result = client.call()
    assert (result.text, result.payment.delivered) == ("content", True)
    assert guard.payments() == [result.payment]


def test_the_payment_is_stored_with_a_dialect_of_its_transport(client, guard):
    payment = client.call().payment
    stored = guard._store.read(lambda ledger: ledger.payments.get(payment.id))
    assert stored.dialect == ("x402-v2-mcp" if isinstance(client, McpClient) else "x402-v2-http")


def test_an_error_is_not_delivered_and_its_retry_is_the_same_purchase(client, shop):
    shop.answers = [httpx.Response(502, text="sorry")]
    failed = client.call()
    assert (failed.is_content, failed.text, failed.payment.delivered) == (False, "sorry", False)
    assert (client.call().payment.id, len(shop.nonces)) == (failed.payment.id, 1)


def test_being_asked_again_is_a_failure_with_the_sellers_reason(client, shop):
    shop.answers = [paywall(challenge(error="too late"))]
    with pytest.raises(PaymentFailed, match="too late"):
        client.call()
    assert len(shop.headers) == 1


def stop_the_call_after(client, guard, is_reached):
    """Cancels the call, or presses Ctrl-C, as soon as a write to the store makes `is_reached`."""
    write, use_store, calls = guard._store.write, AsyncRuntime.use_store, []
    has_stopped = threading.Event()

    async def noting_the_task(*arguments, **options):
        calls.append(asyncio.current_task())
        return await use_store(*arguments, **options)

    def stopping(work, **options):
        result = write(work, **options)
        if not has_stopped.is_set() and any(map(is_reached, guard.payments())):
            has_stopped.set()
            if not client.can_be_cancelled:
                raise KeyboardInterrupt
            calls[-1].get_loop().call_soon_threadsafe(calls[-1].cancel)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AsyncRuntime, "use_store", noting_the_task)
        patch.setattr(guard._store, "write", stopping)
        with pytest.raises((asyncio.CancelledError, KeyboardInterrupt)):
            client.call()


def test_a_call_that_is_interrupted_as_content_comes_is_not_delivered(client, guard, shop):
    stop_the_call_after(client, guard, lambda payment: payment.delivered)
    [interrupted] = guard.payments(undelivered=True)
    assert (client.call().payment.id, len(shop.nonces)) == (interrupted.id, 1)


def test_a_payment_that_is_committed_but_never_sent_lapses(client, guard, shop):
    stop_the_call_after(client, guard, lambda payment: True)
    assert ([payment.state for payment in guard.payments()], shop.headers) == (["lapsed"], [])
    assert guard.budgets()[0].spent == 0


def test_an_error_that_only_looks_like_a_refused_connection_frees_nothing(client, guard, shop):
    shop.answers = [httpx.ConnectError("refused")]
    with suppress(httpx.ConnectError, *wire_errors()):
        client.call()
    assert [payment.state for payment in guard.payments(undelivered=True)] == ["exposed"]


def test_a_refusal_sends_no_signature(client, shop):
    shop.sell(option(5_000_000))
    with pytest.raises(PaymentRefused, match="price-cap"):
        client.call()
    assert shop.headers == []


def test_a_refusal_can_come_as_a_response(client_of, make_guard, shop):
    shop.sell(option(5_000_000))
    with client_of(make_guard(on_error="respond"), shop) as client:
        result = client.call()
    assert (json.loads(result.text)["error"]["code"], result.challenge) == ("price-cap", None)


def test_a_key_buys_once(client):
    client.call(key="order-1")
    with pytest.raises(PaymentRefused, match="already-delivered"):
        client.call(key="order-1")


def test_a_call_that_brings_a_payment_gets_no_second(client, guard, shop):
    shop.answers = [paywall(challenge())]
    assert (client.call(own_payment={"payload": {}}).challenge, guard.payments()) == (
        challenge(),
        [],
    )


def test_under_check_only_the_caller_gets_the_one_checked_option(client_of, make_guard, shop):
    shop.sell(option(5_000_000), option())
    with client_of(make_guard(check_only=True), shop) as client:
        assert client.call().challenge["accepts"] == [option()]
    assert shop.headers == []
