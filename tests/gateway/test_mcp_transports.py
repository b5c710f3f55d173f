"""What the MCP tools promise over stdio and at `/mcp` alike, with real processes."""

import os
import secrets
import sys
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import CancelledNotification, CancelledNotificationParams

from tests.gateway import test_mcp
from tests.gateway.test_mcp import connected, new_agent, serving, until
from tests.stacks.test_mcp_fetch import PNG
from tests.stacks.test_mcp_server import anyio_backend, use  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
site = test_mcp.site


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home, key = tmp_path_factory.mktemp("home"), secrets.token_hex(32)
    (home / "config.toml").write_text("[policy]\nper_host = 5\n")
    with serving(home, key) as gateway:
        gateway.settings = {"GUARD402_HOME": str(home), "GUARD402_EVM_KEY": key}
        yield gateway


@pytest.fixture(params=["stdio", "http"])
def new_client(request, served):
    """Connects as a new agent, and gives that and the client."""

    @asynccontextmanager
    async def connect(mode="auto", **limits):
        agent, token = new_agent(served, **limits)
        flags = ["-m", "guard402_cli", "mcp", "--allow-private", "--agent", agent.name]
        environment = os.environ | served.settings
        command = StdioServerParameters(command=sys.executable, args=flags, env=environment)
        is_stdio = request.param == "stdio"
        async with Client(command, mode=mode) if is_stdio else connected(served, token, mode) as it:
            yield agent, it

    return connect


async def cancel_all_so_far(client):
    """The client numbers its requests from 1, and does not say which one a call had."""
    for number in range(1, 10):
        params = CancelledNotificationParams(request_id=number)
        await client.session.send_notification(CancelledNotification(params=params))


async def test_fetch_gives_headers_and_images_and_names_what_it_ignored(new_client, site):
    async with new_client(per_payment="0.02") as (agent, client):
        low = await use(client, "fetch", url=site.url, max_price=0.009)
        assert (low["error"]["code"], site.paid) == ("price-cap", 0)
        site.content = PNG
        image = await client.call_tool("fetch", {"url": site.url, "as_image": True})
        site.status, site.headers = 202, {"Location": "/jobs/7", "Set-Cookie": "a=b"}
        site.content = b"{}"
        job = await use(client, "fetch", url=site.url, max_price=9, as_image=True, wait=True)
        listed = await use(client, "payments", limit=1000)
        agent._set_limits({"per_payment": "0.001"})
        high = await use(client, "fetch", url=f"{site.url}?other", max_price=9)
    assert image.content[1].mime_type == "image/png"
    assert (job["status"], job["headers"]) == (202, {"location": "/jobs/7"})
    assert job["ignored"].keys() == {"max_price", "as_image", "wait"}
    assert (len(listed["payments"]), list(listed["ignored"])) == (2, ["limit"])
    assert (high["error"]["code"], site.paid) == ("price-cap", 2)


async def test_a_price_may_be_a_number_and_every_failure_is_json(new_client, site):
    async with new_client() as (_, client):
        assert (await use(client, "check", url=site.url, claimed_price=0.01))["verdict"] == "pay"
        assert (await use(client, "preflight", url=site.url, price=2))["verdict"] == "FAIL"
        errors = [
            (await use(client, "fetch", url=site.url, max_price=True))["error"],
            (await use(client, "fetch", link=site.url))["error"],
            (await use(client, "approve", id="d_1"))["error"],
        ]
    assert [error["code"] for error in errors] == ["usage"] * 3
    for error, named in zip(errors, ["max_price", "url", "read_more"], strict=True):
        assert named in error["message"]
    assert site.paid == 0


async def test_a_retry_after_a_cancellation_is_one_charge(new_client, site):
    site.settled.clear()
    async with new_client() as (agent, client):
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "fetch", {"url": site.url})
            await until(lambda: site.paid)
            calls.cancel_scope.cancel()
        async with anyio.create_task_group() as calls:
            calls.start_soon(lambda: use(client, "fetch", url=site.url))
            await until(lambda: site.paid == 2)
            site.settled.set()
    assert len(site.shop.nonces) == len(agent.payments()) == 1


async def test_a_cancellation_that_crosses_the_result_takes_the_delivery_back(new_client, site):
    async with new_client("legacy") as (agent, client):
        await use(client, "fetch", url=site.url)
        await cancel_all_so_far(client)
        assert (await use(client, "fetch", url=site.url))["body"] == "content"
    assert (site.paid, len(site.shop.nonces)) == (2, 1)
    await until(lambda: [payment.delivered for payment in agent.payments()] == [True])


async def test_an_agent_sees_and_spends_nothing_of_anothers(served, new_client, site):
    site.content, key = b"x" * 50_000, {"Idempotency-Key": "order-1"}
    async with (
        new_client("legacy", approve_above="0.001") as (ann, first),
        new_client("legacy", approve_above="0.001") as (bob, second),
    ):
        held = await use(first, "fetch", url=site.url, headers=key)
        served.guard.approve(held["error"]["id"])
        own_hold = (await use(second, "fetch", url=site.url, headers=key))["error"]["id"]
        assert (own_hold != held["error"]["id"], site.paid) == (True, 0)

        paid = await use(first, "fetch", url=site.url, headers=key)
        await cancel_all_so_far(second)
        assert (await use(second, "read_more", **paid["more"]))["error"]["code"] == "unknown_answer"
        assert (await use(second, "payments", agent=ann.name))["payments"] == []
        budgets = (await use(second, "budget"))["budgets"]
        assert [(row["name"], row["spent"]) for row in budgets] == [
            (f"day of agent {bob.name}", "0.00")
        ]

        served.guard.approve(own_hold)
        assert (await use(second, "fetch", url=site.url, headers=key))["status"] == 200
    assert len(site.shop.nonces) == 2
    await until(lambda: [p.delivered for p in ann.payments() + bob.payments()] == [True, True])


async def test_no_tool_approves_unfreezes_or_raises_a_limit(new_client, site):
    wishes = {"approve": True, "frozen": False, "per_day": 9, "budget": 9, "agent": "another"}
    async with new_client(approve_above="0.001", per_day="1") as (agent, client):
        held = (await use(client, "fetch", url=site.url))["error"]
        agent.freeze()
        before = agent._stored()
        for tool in (await client.list_tools()).tools:
            await use(client, tool.name, url=site.url, id=held["id"], **wishes)
        assert agent._stored() == before
        agent.unfreeze()
        assert (await use(client, "fetch", url=site.url, **wishes))["error"]["id"] == held["id"]
    assert site.paid == 0


def test_a_get_opens_no_stream_that_would_outlast_its_token(served):
    headers = {"Authorization": f"Bearer {served.token}", "Accept": "text/event-stream"}
    with httpx.stream("GET", f"{served.url}/mcp", headers=headers, trust_env=False) as answer:
        assert answer.status_code == 405
