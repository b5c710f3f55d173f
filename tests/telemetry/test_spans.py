"""One span for a purchase, under its caller's, with nothing in it that should not travel."""

import asyncio
import gc
from contextlib import suppress

import anyio
import httpx
import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from guard402 import PaymentFailed, PaymentRefused
from guard402.testing.serving import InProcess
from tests.clients.buyers import content
from tests.clients.test_conformance import CLIENTS
from tests.opinions import standins
from tests.shop import PAYEE, URL, SignInShop, challenge, option, paywall, receipt

services = standins.services


def streaming(guard, shop):
    return guard.wrap(httpx.AsyncClient(transport=InProcess(shop)))


def test_a_purchase_is_one_internal_span_under_the_caller_s(otel, guard, shop):
    with otel.span("job") as job, guard.scope(agent="scout", run="job-7", task="search"):
        shop.client(guard).get(URL)
        assert trace.get_current_span() is job
    (span,), (payment,) = otel.purchases, guard.payments()
    assert (span.name, span.kind) == ("guard402.purchase", SpanKind.INTERNAL)
    assert span.parent == job.get_span_context() and span.status.status_code is StatusCode.UNSET
    assert dict(span.attributes) == {
        "server.address": "shop.test",
        "gen_ai.agent.name": "scout",
        "http.request.resend_count": 1,
        "guard402.run": "job-7",
        "guard402.task": "search",
        "guard402.kind": "purchase",
        "guard402.verdict": "pay",
        "guard402.outcome": "delivered",
        "guard402.payment.id": payment.id,
        "guard402.state": "settled",
        "guard402.usd": 0.01,
        "guard402.scheme": "exact",
        "guard402.network": "eip155:8453",
        "guard402.testnet": False,
        "guard402.pay_to": PAYEE,
        "guard402.transaction": "0x" + "7" * 64,
    }


@pytest.mark.parametrize("kind", CLIENTS)
def test_every_client_adapter_gives_the_span(otel, guard, shop, kind):
    client = CLIENTS[kind](kind, guard, shop)
    with otel.span("job") as job:
        assert client.call().is_content
    client.close()
    (span,) = otel.purchases
    assert span.parent == job.get_span_context()
    assert span.attributes["guard402.outcome"] == "delivered"


def test_the_paid_request_is_made_inside_the_span(otel, guard, shop):
    shop.answers = [lambda _: httpx.Response(200, text=str(span_id(trace.get_current_span())))]
    assert shop.client(guard).get(URL).text == str(span_id(*otel.purchases))


def span_id(span):
    return span.get_span_context().span_id


def test_a_call_that_buys_nothing_leaves_nothing(otel, make_guard, shop):
    guard, members = make_guard(sign_in=True), SignInShop()
    members.sign_in_answers = [httpx.Response(200)]
    assert members.client(guard).get(URL).status_code == 200
    for status in (200, 402):  # This 402 is not x402's.
        shop.ask = lambda request, status=status: httpx.Response(status)
        assert shop.client(guard).get(URL).status_code == status
    assert guard.check(paywall(challenge(), request=httpx.Request("GET", URL))).verdict == "pay"
    assert (otel.purchases, otel.points()) == ([], [])


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_stream_that_another_task_reads_ends_the_span_and_changes_no_context(
    otel, guard, shop, backend, caplog
):
    shop.answers = [content(b"one", b"two") for _ in range(2)]
    responses, parents = [], set()

    async def ask(client, path):
        with otel.span(path) as job:
            before = context.get_current()
            responses.append(
                await client.send(client.build_request("GET", URL + path), stream=True)
            )
            assert context.get_current() is before
            parents.add(span_id(job))

    async def main():
        client = streaming(guard, shop)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask, client, "/a")
            tasks.start_soon(ask, client, "/b")
        assert otel.purchases == []
        with otel.span("reader"):
            before = context.get_current()
            assert [await response.aread() for response in responses] == [b"onetwo"] * 2
            assert context.get_current() is before

    anyio.run(main, backend=backend)
    assert {span.parent.span_id for span in otel.purchases} == parents and len(parents) == 2
    assert caplog.records == []


def test_a_response_that_is_dropped_unread_ends_the_span(otel, guard, shop):
    shop.answers = [content(b"one")]
    client = guard.wrap(httpx.Client(transport=InProcess(shop)))
    client.send(client.build_request("GET", URL), stream=True)
    gc.collect()
    assert otel.awaited_purchase().attributes["error.type"] == "interrupted"


def test_a_cancelled_payment_ends_the_span(otel, guard, shop):
    async def seller(request):
        if "PAYMENT-SIGNATURE" in request.headers:
            asyncio.current_task().cancel()
            await asyncio.Future()
        return shop(request)

    async def main():
        with suppress(asyncio.CancelledError):
            await guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(seller))).get(URL)
        assert not trace.get_current_span().get_span_context().is_valid

    asyncio.run(main())
    (span,) = otel.purchases
    assert span.attributes["guard402.outcome"] == "interrupted"
    assert span.attributes["error.type"].endswith("CancelledError")


@pytest.mark.parametrize("on_error", ["raise", "respond"])
@pytest.mark.parametrize(
    ("settings", "verdict", "error"),
    [
        ({"per_payment": "0.001"}, "refuse", "price-cap"),
        ({"approve_above": 0}, "hold", "approve-above"),
    ],
)
def test_a_refusal_is_an_error_of_its_reason(
    otel, make_guard, shop, settings, verdict, error, on_error
):
    guard = make_guard(on_error=on_error, **settings)
    with suppress(PaymentRefused):
        shop.client(guard).get(URL)
    (span,) = otel.purchases
    assert (span.attributes["guard402.verdict"], span.attributes["error.type"]) == (verdict, error)
    assert span.attributes.get("guard402.hold.id") == next((h.id for h in guard.holds()), None)
    assert span.status.status_code is StatusCode.ERROR
    assert otel.decisions() == {(verdict, error): 1} and otel.dollars() == {}


def test_an_unreadable_challenge_is_a_refused_purchase(otel, guard, shop):
    shop.ask = lambda request: httpx.Response(402, headers={"PAYMENT-REQUIRED": "?"})
    with otel.span("job") as job:
        code = shop.refusal(guard).code
    (span,) = otel.purchases
    assert (span.parent, span.attributes["error.type"]) == (job.get_span_context(), code)


def test_a_check_for_another_payer_is_a_decision_and_no_spend(otel, make_guard, shop):
    assert shop.client(make_guard(check_only=True)).get(URL).status_code == 402
    (span,) = otel.purchases
    assert span.attributes["guard402.usd"] == 0.01 and "error.type" not in span.attributes
    assert otel.decisions() == {("pay", None): 1} and otel.dollars() == {}


def test_a_rebuy_stays_in_its_call_s_span(otel, make_guard, shop):
    client = shop.client(guard := make_guard(rebuy=1))
    shop.answers = [httpx.Response(500), paywall(challenge(error="nonce already used"))]
    assert [client.get(URL).status_code for _ in range(2)] == [500, 200]
    _, second = otel.purchases
    assert second.attributes["http.request.resend_count"] == 2
    assert second.attributes["guard402.payment.id"] == guard.payments()[1].id
    assert "error.type" not in second.attributes
    assert otel.dollars() == {"spend": 0.02, "undelivered": 0.01}


def test_a_fee_is_a_span_inside_its_purchase_s(otel, make_guard, shop, services):
    services.agent()
    guard = make_guard(opinions=standins.settings(agent={"when": "always"}))
    shop.client(guard).get(standins.TARGET)
    fee, purchase = otel.purchases
    assert (fee.attributes["guard402.kind"], fee.parent.span_id) == ("fee", span_id(purchase))
    spend = {p.attributes["guard402.kind"]: p.value for name, p in otel.points() if name == "spend"}
    assert spend == {"fee": 0.02, "purchase": 0.01}


SAYS = "words-of-the-seller"


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (httpx.Response(200, headers=receipt(transaction=SAYS)), None),
        (httpx.Response(503, text=SAYS), "503"),
        (paywall(challenge(error=SAYS)), "payment_rejected"),
        (httpx.ReadTimeout(f"{URL}?key=hunter2 {SAYS}"), "httpx.ReadTimeout"),
    ],
)
def test_no_secret_and_no_seller_s_text_is_exported(otel, make_guard, shop, answer, error):
    guard, shop.answers = make_guard("11" * 32), [answer]
    shop.fields = {"resource": {"url": URL, "description": SAYS}}
    asked = {"url": f"{URL}/hunter2?key=hunter2", "headers": {"Authorization": "hunter2"}}
    with suppress(PaymentFailed, httpx.ReadTimeout):
        shop.client(guard).get(**asked)
    shop.sell(option(network=SAYS), option(scheme=SAYS), option(payTo=SAYS))
    shop.refusal(guard, f"{URL}2?key=hunter2")
    assert otel.purchases[0].attributes.get("error.type") == error
    exported = "".join(span.to_json() for span in otel.purchases) + str(otel.points())
    signature = shop.payments[0]["payload"]["signature"]
    for secret in ("hunter2", SAYS, "11" * 32, signature[2:40], shop.headers[0][:40]):
        assert secret not in exported
    assert [(span.events, span.status.description) for span in otel.purchases] == [((), None)] * 2


@pytest.mark.parametrize("broken", ["on_start", "on_end", "get_meter"])
def test_broken_telemetry_breaks_no_payment(otel, guard, shop, broken):
    calls, processor = [], SpanProcessor()

    def fail(*arguments, **more):
        calls.append(broken)
        raise RuntimeError("out of order")

    otel.tracers.add_span_processor(processor)
    setattr(otel.meters if broken == "get_meter" else processor, broken, fail)
    before = context.get_current()
    assert shop.client(guard).get(URL).text == "content"
    assert calls and guard.payments()[0].delivered and context.get_current() is before
    guard.freeze()
    assert shop.refusal(guard).code == "frozen"
