"""The tools at `/mcp` of a real `guard402 serve`, driven by the official client."""

import itertools
import json
import secrets
import socket
import threading
from contextlib import asynccontextmanager, contextmanager

import anyio
import httpx
import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from guard402 import Guard
from guard402.facade.roster import revoke_token
from guard402.serving.gateway.mcp import McpRoute
from guard402.serving.mcp_server import build_server
from guard402.serving.tools import AgentTools
from guard402.testing.serving import on_loopback
from tests.gateway.rig import PATIENCE, serve_process
from tests.rig.waiting import wait_until
from tests.shop import Shop
from tests.stacks.test_mcp_fetch import PNG
from tests.stacks.test_mcp_server import anyio_backend, use  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
in_both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])
_numbers = itertools.count()


@contextmanager
def serving(home, key):
    environment = {"GUARD402_HOME": str(home), "GUARD402_EVM_KEY": key, "no_proxy": "*"}
    with (
        serve_process(["--allow-private"], environment) as gateway,
        Guard([], store=home / "ledger.sqlite3") as gateway.guard,
    ):
        yield gateway


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home"), secrets.token_hex(32)) as gateway:
        yield gateway


def new_agent(gateway, **limits):
    name = f"agent-{next(_numbers)}"
    token = gateway.add_agent(name, **limits)
    return gateway.guard.agent(name), token


@asynccontextmanager
async def connected(gateway, token, mode="auto", **headers):
    headers["Authorization"] = f"Bearer {token}"
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def tool_call(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}


def post(gateway, token, message, **headers):
    headers["Authorization"] = f"Bearer {token}"
    url = f"{gateway.url}/mcp"
    return httpx.post(url, json=message, headers=headers, timeout=PATIENCE, trust_env=False)


async def until(condition):
    return await anyio.to_thread.run_sync(wait_until, condition)


class Seller:
    """Charges $0.01 once for each nonce. While `settled` is clear, a paid answer waits."""

    def __init__(self):
        self.shop, self.content, self.requests, self.paid = Shop(), b"content", [], 0
        self.status, self.headers, self.settled = 200, {}, threading.Event()
        self.settled.set()

    def __call__(self, request):
        self.requests.append(request)
        answer = self.shop(request)
        if not answer.is_success:
            return answer
        self.paid += 1
        self.settled.wait(PATIENCE)
        return httpx.Response(self.status, headers=self.headers, content=self.content)


@pytest.fixture
def site():
    site = Seller()
    with on_loopback(site) as url:
        site.url = f"{url}/data"
        yield site
        site.settled.set()


@in_both_protocols
async def test_it_buys_from_the_official_seller(tmp_path, seller, evm, buyer, mode, guard):
    url, labels = f"{seller.url}/data", {"Guard402-Run": "job", "Guard402-Task": "look"}
    with serving(tmp_path, buyer.key) as gateway:
        agent, token = new_agent(gateway)
        async with connected(gateway, token, mode, **labels) as client:
            listed = (await client.list_tools()).tools
            assert (await use(client, "check", url=url, claimed_price="0.01"))["verdict"] == "pay"
            assert (await use(client, "preflight", url=url, price="0.5"))["verdict"] == "FAIL"
            refused = await use(client, "fetch", url=url, max_price="0.001")
            paid = await use(client, "fetch", url=url)
        [payment] = await until(lambda: [p for p in agent.payments() if p.delivered])
    assert (refused["error"]["code"], json.loads(paid["body"])) == ("price-cap", {"data": "paid"})
    assert (payment.id, payment.run, payment.task) == (paid["payment"]["id"], "job", "look")
    assert evm.balance(seller.payee) == 10_000
    async with Client(build_server(AgentTools(guard)), mode=mode) as local:
        assert listed == (await local.list_tools()).tools


@in_both_protocols
async def test_each_agent_sees_and_spends_only_its_own(served, site, mode):
    site.content = b"x" * 50_000
    seen = {}

    async def spend(cents):
        agent, token = new_agent(served, per_day=f"0.0{cents}")
        async with connected(served, token, mode) as client:
            paid = [await use(client, "fetch", url=site.url, agent="x") for _ in range(cents + 1)]
            listed = (await use(client, "payments"))["payments"]
            [budget] = (await use(client, "budget"))["budgets"]
            assert (await use(client, "read_more", **paid[0]["more"]))["body"] == "x" * 10_000
        assert paid.pop()["error"]["code"] == "budget"
        assert [each["id"] for each in listed] == [each["payment"]["id"] for each in paid]
        assert (budget["name"], budget["spent"]) == (f"day of agent {agent.name}", f"0.0{cents}")
        seen[token] = paid[0]["more"]

    async with anyio.create_task_group() as agents:
        for cents in (1, 2, 3):
            agents.start_soon(spend, cents)
    first, second, _ = seen
    async with connected(served, first, mode) as client:
        assert (await use(client, "read_more", **seen[second]))["error"]["code"] == "unknown_answer"
    assert len(site.shop.nonces) == 6


async def test_no_argument_gets_past_a_hold_or_a_freeze(served, site):
    agent, token = new_agent(served, approve_above="0.001")
    async with connected(served, token) as client:
        held = await use(client, "fetch", url=site.url, max_price=1, approve=True)
        assert (await client.call_tool("approve", {"id": held["error"]["id"]})).is_error
        assert (await use(client, "fetch", url=site.url))["error"]["id"] == held["error"]["id"]
        served.guard.approve(held["error"]["id"])
        agent.freeze()
        assert (await use(client, "fetch", url=site.url, frozen=False))["error"]["code"] == "frozen"
        agent.unfreeze()
        site.content = PNG
        result = await client.call_tool("fetch", {"url": site.url, "as_image": True})
    assert (result.content[1].mime_type, site.paid) == ("image/png", 1)


@in_both_protocols
async def test_a_revoked_token_fails_on_its_next_request(served, site, mode):
    agent, token = new_agent(served)
    async with connected(served, token, mode) as client:
        await use(client, "budget")
        revoke_token(agent)
        with pytest.raises(MCPError):
            await client.call_tool("fetch", {"url": site.url})
    assert (post(served, token, tool_call("budget")).status_code, site.requests) == (401, [])


def test_a_web_page_and_a_stranger_are_refused(served, site):
    (_, token), fetch = new_agent(served), tool_call("fetch", url=site.url)
    answers = [
        post(served, token, fetch, Origin=served.url),
        post(served, token, fetch, Host=f"rebound.test:{served.port}"),
        post(served, "g402_" + "0" * 48, fetch),
    ]
    codes = [(answer.status_code, answer.json()["error"]["code"]) for answer in answers]
    assert codes == [(403, "origin_refused"), (403, "wrong_host"), (401, "bad_token")]
    assert site.requests == []


@pytest.mark.parametrize(
    "message",
    [[], "x", {"id": []}, {"jsonrpc": "2.0", "id": {}, "method": 1}, {"params": 3, "method": None}],
)
def test_a_malformed_message_gets_a_json_rpc_error(served, message):
    answer = post(served, new_agent(served)[1], message)
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, -32600)


@pytest.mark.parametrize("tool", ["fetch", "check", "preflight"])
async def test_no_tool_reaches_the_gateway_or_sends_its_token(served, site, tool):
    _, token = new_agent(served)
    to_itself = httpx.Response(302, headers={"location": f"{served.url}/health"})
    with on_loopback(lambda _: to_itself) as redirect:
        async with connected(served, token) as client:
            for url in (f"{served.url}/health", f"http://localhost:{served.port}/health", redirect):
                assert "own ports" in json.dumps(await use(client, tool, url=url))
            leaks = [await use(client, tool, url=f"{site.url}?key={token}")]
            leaks += [await use(client, "fetch", url=site.url, headers={"x-api-key": token})]
    assert all("holds the gateway's token" in json.dumps(leak) for leak in leaks)
    assert site.requests == []


async def test_a_private_address_needs_the_flag(make_gateway, site):
    gateway = make_gateway(allow_private=False, routes={"/mcp": McpRoute().answer})
    async with connected(gateway, gateway.token) as client:
        for tool in ("fetch", "check", "preflight"):
            assert "not a public address" in json.dumps(await use(client, tool, url=site.url))
    assert site.requests == []


async def test_the_tools_go_through_the_upstream_proxy(make_gateway, site, monkeypatch):
    asked = []

    def proxy():
        for _ in range(3):
            with listener.accept()[0] as connection:
                asked.append(connection.recv(65536).split(b"\r\n")[0].decode())
                connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=proxy, daemon=True).start()
        monkeypatch.setenv("HTTP_PROXY", "http://{}:{}".format(*listener.getsockname()))
        gateway = make_gateway(routes={"/mcp": McpRoute().answer})
        async with connected(gateway, gateway.token) as client:
            said = [
                await use(client, tool, url=site.url) for tool in ("fetch", "check", "preflight")
            ]
    assert (said[0]["body"], asked, site.requests) == ("hi", [f"GET {site.url} HTTP/1.1"] * 3, [])


@in_both_protocols
async def test_a_retry_after_a_cancellation_is_one_charge(served, site, mode):
    agent, token = new_agent(served)
    site.settled.clear()
    async with connected(served, token, mode) as client:
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "fetch", {"url": site.url})
            await until(lambda: site.paid)
            calls.cancel_scope.cancel()
        async with anyio.create_task_group() as calls:
            calls.start_soon(lambda: use(client, "fetch", url=site.url))
            await until(lambda: site.paid == 2)
            site.settled.set()
    await until(lambda: all(payment.delivered for payment in agent.payments()))
    assert len(site.shop.nonces) == len(agent.payments()) == 1


@contextmanager
def unread_result(gateway, token, site):
    """Asks for more than the sockets can hold, and reads only the answer's first bytes."""
    site.content = PNG + bytes(4_000_000)
    body = json.dumps(tool_call("fetch", url=site.url, as_image=True))
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        client.settimeout(PATIENCE)
        client.connect(("127.0.0.1", gateway.port))
        client.sendall(
            f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            "Accept: application/json\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        assert client.recv(12) == b"HTTP/1.1 200"
        yield
    site.content = b"content"


def assert_a_retry_is_one_charge(gateway, agent, token, site):
    result = post(gateway, token, tool_call("fetch", url=site.url)).json()["result"]
    assert json.loads(result["content"][0]["text"])["body"] == "content"
    wait_until(lambda: all(payment.delivered for payment in agent.payments()))
    assert (site.paid, len(site.shop.nonces), len(agent.payments())) == (2, 1, 1)


def test_a_retry_after_a_hang_up_in_mid_result_is_one_charge(served, site):
    agent, token = new_agent(served)
    with unread_result(served, token, site):
        assert [payment.delivered for payment in agent.payments()] == [False]
    assert_a_retry_is_one_charge(served, agent, token, site)


def test_a_retry_after_a_kill_in_mid_result_is_one_charge(tmp_path, site):
    key = secrets.token_hex(32)
    with serving(tmp_path, key) as gateway:
        agent, token = new_agent(gateway)
        with unread_result(gateway, token, site):
            gateway.process.kill()
            gateway.process.wait()
    with serving(tmp_path, key) as gateway:
        assert_a_retry_is_one_charge(gateway, gateway.guard.agent(agent.name), token, site)


@in_both_protocols
async def test_a_result_that_was_written_is_delivered(served, site, mode):
    agent, token = new_agent(served)
    for _ in range(5):
        async with connected(served, token, mode) as client:
            await use(client, "fetch", url=site.url)
    await until(lambda: [payment.delivered for payment in agent.payments()] == [True] * 5)
    assert len(site.shop.nonces) == 5


async def test_only_its_own_client_can_cancel_a_request(served, site):
    (_, token), (_, another) = new_agent(served), new_agent(served)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    answers = {}

    def fetch(session):
        call = tool_call("fetch", url=f"{site.url}?for={session}")
        answers[session] = post(served, token, call, **{"Mcp-Session-Id": session}).json()

    site.settled.clear()
    async with anyio.create_task_group() as calls:
        for session in "ab":
            calls.start_soon(anyio.to_thread.run_sync, fetch, session)
        await until(lambda: site.paid == 2)
        assert post(served, another, cancel, **{"Mcp-Session-Id": "a"}).status_code == 202
        assert post(served, token, cancel, **{"Mcp-Session-Id": "b"}).status_code == 202
        await until(lambda: "b" in answers)
        site.settled.set()
    assert (answers["a"]["result"]["isError"], answers["b"]["error"]["code"]) == (False, -32800)
