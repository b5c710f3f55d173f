"""guard402.mcp against the official SDK's paid tools, with the balances that result."""

import asyncio
import json
from decimal import Decimal

import anyio
import pytest
from mcp import Client, MCPError
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult

from guard402 import GuardError, PaymentFailed, PaymentRefused
from guard402.mcp import payment_of, wrap
from tests.rig.serving import serve
from tests.shop import challenge, option
from tests.stacks.paid_tools import PaidTools

pytestmark = pytest.mark.anyio

CENT = 10_000
OSLO = {"city": "Oslo"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def tools(evm, evm_facilitator):
    return PaidTools(evm, evm_facilitator)


@pytest.fixture
def guard(make_guard, buyer):
    return make_guard(buyer.key)


@pytest.fixture
async def client(guard, tools):
    async with wrap(guard, Client(tools.server), server="weather") as connected:
        yield connected


@pytest.mark.parametrize("shape", ["both", "structured", "text", "error"])
async def test_a_tool_is_paid_for(client, tools, evm, shape):
    tools.shape = shape
    result = await client.call_tool("forecast", OSLO, meta={"trace": "t1"})

    assert result.content[0].text == "Rain in Oslo"
    assert evm.balance(tools.payee) == CENT
    payment = payment_of(result)
    assert (payment.endpoint, payment.usd) == ("CALL mcp://weather/forecast", Decimal("0.01"))
    assert (payment.state, payment.delivered) == ("settled", True)
    assert evm.rpc("eth_getTransactionReceipt", payment.transaction)["status"] == "0x1"
    assert [meta["trace"] for meta in tools.metas] == ["t1", "t1"]


async def test_a_challenge_inside_an_http_200_is_paid_in_meta(guard, tools, evm):
    """Report 37."""
    with serve(tools.server.streamable_http_app(), lifespan="on") as url:
        async with wrap(guard, Client(f"{url}/mcp"), server="weather") as client:
            result = await client.call_tool("forecast", OSLO)
    assert result.content[0].text == "Rain in Oslo"
    assert (len(tools.payments), evm.balance(tools.payee)) == (1, CENT)


async def test_a_session_pays_from_a_run_up_to_its_budget(guard, tools, evm):
    run = guard.run("job", budget="0.01")
    async with Client(tools.server) as client:
        session = wrap(run, wrap(guard, client.session, server="other"), server="weather")
        with run.task("plan"):
            payment = payment_of(await session.call_tool("forecast", OSLO))
        with pytest.raises(PaymentRefused) as refused:
            await session.call_tool("forecast", OSLO)
    assert (payment.run, payment.task, refused.value.code) == ("job", "plan", "budget")
    assert evm.balance(tools.payee) == CENT


async def test_content_that_quotes_a_challenge_is_free(client, guard):
    result = await client.call_tool("echo", {"text": json.dumps(challenge())})
    assert (result.is_error, payment_of(result), guard.payments()) == (False, None, [])


@pytest.mark.parametrize("change", ["price", "payee"])
async def test_drift_is_held_until_approved(client, guard, tools, evm, change):
    await client.call_tool("forecast", OSLO)
    setattr(tools, change, "0.02" if change == "price" else evm.new_payee())
    with pytest.raises(PaymentRefused, match="weather/forecast") as held:
        await client.call_tool("forecast", OSLO)
    assert len(tools.payments) == 1
    guard.approve(held.value.decision.id)
    assert payment_of(await client.call_tool("forecast", OSLO)).delivered


async def test_a_settlement_that_failed_is_retried_with_the_same_payment(client, tools, evm):
    tools.faults = ["never settles"]
    with pytest.raises(PaymentFailed) as failure:
        await client.call_tool("forecast", {"city": "Oslo", "days": 2})
    assert (failure.value.code, len(tools.payments)) == ("settlement_failed", 1)

    result = await client.call_tool("forecast", {"days": 2, "city": "Oslo"})

    assert payment_of(result).id == failure.value.payment.id
    assert (len(tools.nonces), evm.balance(tools.payee)) == (1, CENT)


async def test_a_settlement_that_only_seemed_to_fail_is_charged_once(client, tools, evm):
    tools.faults, codes = ["settles unseen"], []
    for _ in range(3):
        with pytest.raises(PaymentFailed) as failure:
            await client.call_tool("forecast", OSLO)
        codes.append(failure.value.code)
    assert codes == ["settlement_failed", "paid_not_delivered", "paid_not_delivered"]
    assert evm.balance(tools.payee) == CENT


async def test_an_error_result_comes_back_undelivered(client, tools, evm):
    tools.faults = ["tool fails"]
    failed = await client.call_tool("forecast", OSLO)
    assert (failed.content[0].text, payment_of(failed).delivered) == ("out of order", False)
    assert payment_of(await client.call_tool("forecast", OSLO)).id == payment_of(failed).id
    assert evm.balance(tools.payee) == CENT


@pytest.mark.parametrize("how", ["task", "scope"])
async def test_a_cancelled_call_is_not_paid_again(client, guard, tools, evm, how):
    tools.faults, scope = ["hangs"], anyio.CancelScope()

    async def call():
        with scope:
            await client.call_tool("forecast", OSLO)

    task = asyncio.create_task(call())
    await tools.settled.wait()
    (task if how == "task" else scope).cancel()
    await asyncio.wait([task])

    assert [payment.delivered for payment in guard.payments()] == [False]
    with pytest.raises(PaymentFailed, match="paid_not_delivered"):
        await client.call_tool("forecast", OSLO)
    assert evm.balance(tools.payee) == CENT


async def test_a_paid_call_outlasts_the_clients_timeout(guard, tools):
    """Report 35."""
    tools.faults = ["slow"]
    client = Client(tools.server, read_timeout_seconds=1)
    async with wrap(guard, client, server="weather"):
        assert payment_of(await client.call_tool("forecast", OSLO)).delivered


async def test_a_paid_call_that_times_out_names_its_payment(make_guard, buyer, tools):
    tools.faults, guard = ["stalls"], make_guard(buyer.key, paid_timeout=0.1)
    async with wrap(guard, Client(tools.server), server="weather") as client:
        with pytest.raises(MCPError) as timeout:
            await client.call_tool("forecast", OSLO, 0.5)
    assert guard.payments(undelivered=True)[0].id in timeout.value.__notes__[0]


async def test_a_key_is_paid_once_and_equal_calls_each_pay(client, tools, evm):
    keyed = {"guard402/idempotency-key": "order-1"}
    await client.call_tool("forecast", OSLO, meta=keyed)
    with pytest.raises(PaymentRefused, match="already-delivered"):
        await client.call_tool("forecast", OSLO, meta=keyed)
    await client.call_tool("forecast", OSLO)
    await client.call_tool("forecast", OSLO)
    assert evm.balance(tools.payee) == 3 * CENT
    assert "order-1" not in str(tools.metas)


async def test_a_callers_own_payment_is_not_topped_up(client, guard):
    result = await client.call_tool("forecast", OSLO, meta={"x402/payment": {}})
    assert (result.is_error, guard.payments()) == (True, [])


async def ask(guard, document):
    """Call a tool that answers with this error."""
    server = MCPServer("shop", log_level=None)

    @server.tool()
    def data() -> CallToolResult:
        return CallToolResult(content=[], structured_content=document, is_error=True)

    async with Client(server) as client:
        return await wrap(guard, client, server="shop").call_tool("data")


@pytest.mark.parametrize(
    ("settings", "document", "code"),
    [
        ({}, challenge(option(2_000_000)), "price-cap"),
        ({"deny_hosts": "shop/data"}, challenge(), "host-denied"),
        ({}, challenge(x402Version=3), "challenge-unreadable"),
        ({}, challenge(error="x" * 2**20), "challenge-limit"),
        ({"check_only": True}, {"x402_version": 2, "accepts": []}, "no-options"),
    ],
)
async def test_a_refusal_can_be_an_error_result(make_guard, settings, document, code):
    result = await ask(make_guard(on_error="respond", **settings), document)
    error = result.structured_content["error"]
    assert result.is_error and error["message"].startswith("Refused to pay shop/data")
    assert error["code"] == code


async def test_under_another_payer_only_the_approved_option_is_left(make_guard):
    document = challenge(option(5_000_000), option(), extensions={"erc20ApprovalGasSponsoring": {}})
    result = await ask(make_guard(check_only=True), document)
    assert result.structured_content == challenge(option(), extensions={})
    assert json.loads(result.content[0].text) == result.structured_content


@pytest.mark.parametrize("name", ["", "a/b", "https://a.test", "a b", "a:1", "x@y", None])
async def test_a_server_is_named_like_a_host(make_guard, name):
    with pytest.raises(GuardError, match="named like a host"):
        wrap(make_guard(), Client(MCPServer("shop", log_level=None)), server=name)
