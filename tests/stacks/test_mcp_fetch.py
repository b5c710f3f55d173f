"""The MCP `fetch` tool's headers, `max_price` and images, and arguments that have no effect."""

import base64
import json
from contextlib import asynccontextmanager
from urllib.parse import quote

import httpx
import pytest
from mcp import Client
from starlette.responses import JSONResponse

from guard402.model import limits
from guard402.serving.mcp_server import build_server
from guard402.serving.tools import AgentTools
from guard402.testing import SandboxSeller
from tests.rig.serving import serve
from tests.shop import challenge, option
from tests.stacks.test_mcp_server import anyio_backend, hosted, use  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def answering(status=200, **answer):
    return SandboxSeller(content=lambda _: httpx.Response(status, **answer))


@asynccontextmanager
async def connected(guard, **arguments):
    async with Client(build_server(AgentTools(guard, allow_private=True, **arguments))) as client:
        yield client


async def test_only_safe_headers_are_shown(guard):
    safe = {"ETag": '"7"', "Content-Range": "bytes 0-1/9", "X-RateLimit-Remaining-Tokens": "3"}
    unsafe = ["Set-Cookie", "Authorization", "WWW-Authenticate", "X-Api-Key", "Sign-In-With-X"]
    links = [("Link", "</2>; rel=next"), ("Link", "</9>; rel=last")]
    headers = [*safe.items(), *links, *((name, "hush") for name in unsafe)]
    async with hosted(guard, answering(headers=headers)) as (fetch, _):
        answer = await fetch()
    expected = {name.lower(): value for name, value in safe.items()}
    assert answer["headers"] == expected | {"link": "</2>; rel=next, </9>; rel=last"}
    assert not answer.keys() & {"url", "ignored", "note"}


async def test_a_payment_that_a_header_echoes_is_cut(guard):
    def echo(request):
        header = request.headers["payment-signature"]
        signature = json.loads(base64.b64decode(header))["payload"]["signature"][2:]
        echoes = {"location": f"/job?paid={quote(header.rstrip('='), safe='')}", "etag": signature}
        return httpx.Response(202, headers=echoes | {f"x-ratelimit-{signature}": "1"})

    async with hosted(guard, SandboxSeller(content=echo)) as (fetch, _):
        shown = (await fetch())["headers"]
    assert shown == {"location": "/job?paid=[payment removed]", "etag": "[payment removed]"}


@pytest.mark.parametrize("has_receipt", [True, False])
async def test_a_paid_202_leads_to_its_result_for_one_payment(guard, has_receipt):
    receipt = base64.b64encode(
        json.dumps({"success": True, "transaction": "0x" + "7" * 64}).encode()
    )

    async def seller(scope, receive, send):
        headers = {"Location": "/jobs/7", "Retry-After": "2"}
        headers |= {"Payment-Response": receipt.decode()} if has_receipt else {}
        if scope["path"] == "/jobs/7":
            response = JSONResponse("done")
        elif b"payment-signature" in dict(scope["headers"]):
            response = JSONResponse({}, 202, headers)
        else:
            response = JSONResponse(challenge(option()), 402)
        await response(scope, receive, send)

    with serve(seller) as url:
        async with connected(guard) as client:
            job = await use(client, "fetch", url=f"{url}/data")
            result = await use(client, "fetch", url=url + job["headers"]["location"])
    assert (job["status"], job["headers"]["retry-after"], result["body"]) == (202, "2", '"done"')
    assert ("would pay again" if has_receipt else "polls with the same payment") in job["note"]
    assert [p.delivered for p in guard.payments()] == [job["payment"]["delivered"]] == [has_receipt]


async def test_after_a_redirect_the_url_that_answered_is_given(guard):
    with serve(JSONResponse({}, headers={"link": "<2>; rel=next"})) as there:
        async with hosted(guard, answering(302, headers={"location": f"{there}/1"})) as (fetch, _):
            answer = await fetch()
    assert (answer["url"], answer["headers"]) == (f"{there}/1", {"link": "<2>; rel=next"})


async def test_max_price_refuses_before_signing_and_only_for_that_call(guard):
    seller = SandboxSeller("0.05")
    async with hosted(guard, seller) as (fetch, _):
        for low in ("0.049999", 0.01, 0, "$0"):
            error = (await fetch(max_price=low))["error"]
            assert error["code"] == "price-cap"
            assert "raise the call's max_price" in error["message"]
            assert "Nothing was signed" in error["message"]
        for bad in ("cheap", "", -1, "1e3", 1e-9):
            error = (await fetch(max_price=bad))["error"]
            assert (error["code"], error["message"][:9]) == ("bad_amount", "max_price")
        assert (seller.payments_received, guard.payments()) == (0, [])
        paid = [await fetch(max_price="0.05"), await fetch(max_price=1), await fetch()]
    assert [(each["status"], "ignored" in each) for each in paid] == [(200, False)] * 3


@pytest.mark.parametrize(("agent", "price", "cap"), [(None, "2", "1.00"), ("ann", "0.5", "0.10")])
async def test_max_price_raises_no_cap(guard, agent, price, cap):
    guard.agent("ann", per_payment="0.10")
    seller = SandboxSeller(price)
    with seller.serve() as url:
        async with connected(guard, agent=agent) as client:
            answers = [await use(client, "fetch", url=url, max_price=most) for most in (9, 0.01)]
    assert [answer["error"]["code"] for answer in answers] == ["price-cap"] * 2
    # Raising max_price would not help, so the advice is for the operator.
    assert all("per_payment" in answer["error"]["message"] for answer in answers)
    assert f"${cap}" in answers[0]["ignored"]["max_price"]
    assert seller.payments_received == 0


async def test_a_retry_under_another_max_price_is_the_same_purchase(guard):
    seller = SandboxSeller("0.05")
    seller.lose_answers()
    async with hosted(guard, seller) as (fetch, _):
        assert (await fetch())["error"]["code"] == "request_failed"
        assert (await fetch(max_price="0.01"))["error"]["code"] == "price-cap"
        assert (await fetch(max_price="0.06"))["status"] == 200
    assert len(seller.charges) == len(guard.payments()) == 1


@pytest.mark.parametrize(
    ("content", "mime_type"),
    [
        (PNG + bytes(100_000), "image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "image/jpeg"),
        (b"GIF89a\1\0\1\0", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
    ],
    ids=["png", "jpeg", "gif", "webp"],
)
async def test_an_image_comes_as_one_when_asked(guard, content, mime_type):
    seller = answering(content=content, headers={"content-type": "application/octet-stream"})
    with seller.serve() as url:
        async with connected(guard) as client:
            result = await client.call_tool("fetch", {"url": url, "as_image": True, "size": 9})
            unasked = await client.call_tool("fetch", {"url": url})
    text, image = result.content
    assert (image.mime_type, base64.b64decode(image.data)) == (mime_type, content)
    document = json.loads(text.text)
    assert (document["encoding"], document["body"], document["more"]) == ("image", "", None)
    assert (list(document["ignored"]), len(text.text) < 1000) == (["size"], True)
    assert [block.type for block in unasked.content] == ["text"]


@pytest.mark.parametrize(("status", "content"), [(200, b"<svg/>"), (206, PNG), (200, PNG * 2)])
async def test_what_is_no_whole_image_comes_in_the_body(guard, monkeypatch, status, content):
    monkeypatch.setattr(limits, "TOOL_ANSWER_BYTES", len(PNG))
    seller = answering(status, content=content, headers={"content-type": "image/png"})
    async with hosted(guard, seller) as (fetch, _):
        answer = await fetch(as_image=True)
    assert answer["body"] in ("<svg/>", base64.b64encode(PNG).decode())
    assert "not a whole PNG" in answer["ignored"]["as_image"]


async def test_check_says_if_the_policy_would_refuse(guard):
    with SandboxSeller("2").serve() as url:
        async with connected(guard) as client:
            checked = await use(client, "check", url=url)
    assert (checked["verdict"], checked["policy_refusal"]["rule"]) == ("pay", "price-cap")


async def test_every_tool_names_an_unknown_argument(guard):
    with answering(text="x" * 50_000).serve() as url:
        async with connected(guard) as client:
            paid = await use(client, "fetch", url=url, maxPrice=0, as_image=True, max_price=5)
            rest = await use(client, "read_more", **paid["more"])
            probed = await use(client, "check", url=url, headers={"a": "b"})
            failed = await use(client, "preflight", url="nowhere", max_price=1)
            budget = await use(client, "budget", agent="bob")
    assert paid["ignored"].keys() == {"maxPrice", "as_image", "max_price"}
    assert "It takes url, method, headers, body, max_price" in paid["ignored"]["maxPrice"]
    assert "ignored" not in rest
    assert [list(each["ignored"]) for each in (probed, failed, budget)] == [
        ["headers"],
        ["max_price"],
        ["agent"],
    ]
