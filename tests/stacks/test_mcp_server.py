"""`guard402 mcp`, driven by the official client."""

import base64
import gzip
import json
import os
import secrets
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
from mcp import Client, StdioServerParameters
from starlette.responses import JSONResponse

from guard402.model import limits
from guard402.serving.mcp_server import build_server
from guard402.serving.tools import AgentTools
from guard402.testing import SandboxSeller
from tests.cli.processes import run_process
from tests.rig.serving import serve
from tests.shop import challenge, option

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    document = json.loads(result.content[0].text)
    assert result.is_error == ("error" in document)
    return document


@asynccontextmanager
async def hosted(guard, seller, allow_private=True):
    """Gives `fetch(path, **arguments)` and the client, in this process."""
    with seller.serve() as url:
        async with Client(build_server(AgentTools(guard, allow_private=allow_private))) as client:
            yield (lambda path="/", **more: use(client, "fetch", url=url + path, **more)), client


async def test_a_host_goes_through_a_payment_a_hold_and_a_budget_stop(seller, evm, buyer, cli):
    flags = ["--allow-private", "--run", "job", "--budget", "0.04"]
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "guard402_cli", "mcp", *flags],
        env=os.environ | {"GUARD402_EVM_KEY": buyer.key},
    )
    url = f"{seller.url}/data"
    async with Client(command) as client:
        assert (await use(client, "check", url=url, claimed_price="0.01"))["verdict"] == "pay"
        assert (await use(client, "preflight", url=url, price="0.5"))["verdict"] == "FAIL"
        paid = await use(client, "fetch", url=url)
        assert (json.loads(paid["body"]), paid["payment"]["run"]) == ({"data": "paid"}, "job")

        seller.price = "0.02"
        held = (await use(client, "fetch", url=url))["error"]
        assert (held["code"], evm.balance(seller.payee)) == ("price-rise", 10_000)
        assert cli("approve", held["id"]).code == 0
        assert (await use(client, "fetch", url=url))["payment"]["delivered"]

        stopped = await use(client, "fetch", url=url, run="another", budget="9")
        assert stopped["error"]["code"] == "budget"
        budgets = (await use(client, "budget"))["budgets"]
        assert [(row["spent"], row["remaining"]) for row in budgets][-1] == ("0.03", "0.01")
        listed = (await use(client, "payments"))["payments"]
    assert [payment["usd"] for payment in listed] == ["0.01", "0.02"]
    assert evm.balance(seller.payee) == 30_000


async def test_no_tool_or_argument_is_the_operators(guard):
    async with Client(build_server(AgentTools(guard))) as client:
        tools = (await client.list_tools()).tools
    names = {tool.name for tool in tools}
    assert names == {"fetch", "read_more", "preflight", "check", "budget", "payments"}
    arguments = {name for tool in tools for name in tool.input_schema["properties"]}
    assert not arguments & {"run", "budget", "allow_private", "config", "store"}


async def test_a_private_address_gets_no_request(guard):
    seller = SandboxSeller()
    with seller.serve() as url:
        async with Client(build_server(AgentTools(guard))) as client:
            for address in (url, url.replace("http:", "https:")):
                for tool in ("fetch", "check", "preflight"):
                    said = await use(client, tool, url=address, allow_private=True)
                    assert "is not a public address" in json.dumps(said)
    assert seller.payments_received == 0


async def test_a_long_answer_is_read_in_pages_for_one_charge(guard):
    text = "".join(f"é{number} " for number in range(20_000))
    seller = SandboxSeller(content=lambda _: httpx.Response(200, text=text))
    async with hosted(guard, seller) as (fetch, client):
        pages = [await fetch()]
        while more := pages[-1]["more"]:
            pages.append(await use(client, "read_more", **more))
        unknown = await use(client, "read_more", answer_id="ans_0", offset=0)
    assert [len(page["body"]) for page in pages[:-1]] == [40_000] * 3
    assert "".join(page["body"] for page in pages) == text
    assert (len(seller.charges), unknown["error"]["code"]) == (1, "unknown_answer")


async def test_a_huge_challenge_does_not_flood_the_model(guard):
    options = [option(scheme="s" * 5000, payTo="p" * 5000) for _ in range(64)]
    with serve(JSONResponse(challenge(*options), 402)) as url:
        async with Client(build_server(AgentTools(guard, allow_private=True))) as client:
            said = [await use(client, tool, url=url) for tool in ("preflight", "check", "fetch")]
    assert said[0]["verdict"] == "FAIL" and said[0]["more"]
    assert all(len(json.dumps(answer)) < 50_000 for answer in said)


@pytest.mark.parametrize("zipped", [False, True])
async def test_an_answer_past_the_cap_is_cut_and_says_so(guard, monkeypatch, zipped):
    monkeypatch.setattr(limits, "TOOL_ANSWER_BYTES", 1001)
    body, headers = ("é" * 100_000).encode(), {"content-encoding": "gzip"} if zipped else {}
    content = gzip.compress(body) if zipped else body
    seller = SandboxSeller(
        content=lambda _: httpx.Response(200, headers=headers, content=[content])
    )
    async with hosted(guard, seller) as (fetch, _):
        answer = await fetch()
    assert (answer["body"], answer["cut_short"]) == ("é" * 500, True)
    assert answer["payment"]["delivered"] and "would pay again" in answer["note"]
    assert guard.payments()[0].delivered


@pytest.mark.parametrize("headers", [{"content-encoding": "gzip"}, {"content-length": "99"}])
async def test_a_corrupt_or_broken_answer_is_undelivered(guard, headers):
    answer = httpx.Response(200, headers=headers, stream=httpx.ByteStream(b"not all there"))
    async with hosted(guard, SandboxSeller(content=lambda _: answer)) as (fetch, _):
        assert "charged once at most" in (await fetch())["error"]["message"]
    assert [payment.delivered for payment in guard.payments()] == [False]


@pytest.mark.parametrize("status", [None, 502])
async def test_a_repeat_after_a_lost_answer_is_charged_once(guard, status):
    seller = SandboxSeller()
    seller.lose_answers(status=status)
    async with hosted(guard, seller) as (fetch, _):
        assert "charged once at most" in (await fetch())["error"]["message"]
        assert (await fetch())["status"] == 200
    assert len(seller.charges) == 1


@pytest.mark.parametrize("status", [200, 402, 500])
async def test_an_echoed_payment_does_not_reach_the_model(guard, status):
    seen = []

    def echo(request):
        header = request.headers["payment-signature"]
        seen.extend([header, json.loads(base64.b64decode(header))["payload"]["signature"][2:]])
        quoted = {"x402Version": 2, "accepts": [], "error": seen[1], "header": header}
        return httpx.Response(status, json=quoted, headers={"content-type": header})

    async with hosted(guard, SandboxSeller(content=echo)) as (fetch, client):
        said = json.dumps([await fetch("/?key=hush"), await use(client, "payments")])
    assert ("[payment removed]" in said) == (status != 402)  # The guard cuts a 402's itself.
    assert not any(secret[:60] in said for secret in [*seen, "hush"])


@pytest.mark.parametrize("body", ['{"q": 1}', {"q": 1}])
async def test_a_body_is_posted_as_json_and_bytes_come_as_base64(guard, body):
    def check(request):
        sent = request.method, request.headers["content-type"], json.loads(request.content)
        return httpx.Response(
            200 if sent == ("POST", "application/json", {"q": 1}) else 400, content=b"\xff\0"
        )

    async with hosted(guard, SandboxSeller(content=check)) as (fetch, _):
        answer = await fetch(body=body)
    assert (answer["status"], answer["encoding"], answer["body"]) == (200, "base64", "/wA=")


async def test_a_paywall_behind_a_paid_redirect_is_refused(guard):
    seller = SandboxSeller(content=lambda _: httpx.Response(302, headers={"location": "/next"}))
    async with hosted(guard, seller) as (fetch, _):
        assert (await fetch())["error"]["code"] == "paid-redirect"
    assert len(seller.charges) == 1


async def test_bad_arguments_are_named_and_cost_nothing(guard):
    seller = SandboxSeller()
    async with hosted(guard, seller) as (fetch, client):
        for headers in ({"Host": "a.test"}, {"X-PAYMENT": "x"}, {"a": "b\r\nc: d"}, {"a": "é"}):
            assert (await fetch(headers=headers))["error"]["code"] == "bad_header"
        assert (await fetch(method="TRACE"))["error"]["code"] == "bad_method"
        for tool in ("fetch", "check", "preflight"):
            assert (await use(client, tool, url="config.toml"))["error"]["code"] == "bad_url"
    assert seller.payments_received == 0


def test_a_locked_keystore_stops_the_server_and_reads_no_stdin(home):
    from eth_account import Account

    keystore = Account.encrypt(secrets.token_bytes(32), "open sesame", "pbkdf2", iterations=2)
    home.mkdir()
    (home / "keystore.json").write_text(json.dumps(keystore))
    stopped = run_process("mcp", stdin=b"open sesame\n")
    assert (stopped.returncode, stopped.stdout) == (2, b"")
    assert b"GUARD402_PASSPHRASE" in stopped.stderr


def test_a_budget_needs_a_run(cli):
    outcome = cli("mcp", "--budget", "1")
    assert (outcome.code, outcome.out) == (2, "")
    assert "--run" in outcome.err


@pytest.mark.parametrize("check_only", [False, True])
async def test_each_budget_says_whether_it_is_kept(make_guard, check_only):
    guard = make_guard(check_only=check_only)
    assert [row.kept for row in guard.budgets(run="job")] == [not check_only] * 2
    async with Client(build_server(AgentTools(guard))) as client:
        (day,) = (await use(client, "budget"))["budgets"]
    assert (day["limit"], day["kept"]) == ("10.00", not check_only)
