"""The tools behind `guard402 mcp` and the gateway's /mcp."""

import asyncio

import httpx

from guard402.model import limits
from guard402.serving.content import Content, KeptAnswers
from guard402.serving.gateway.mcp import McpRoute
from guard402.serving.tools import AgentTools
from guard402.testing.serving import on_loopback
from tests.gateway.rig import gateway_on_a_thread
from tests.limits.trial import ceiling, deadline, either, padded, taken
from tests.shop import URL


def tools_at(site, **arguments):
    return AgentTools(site.guard(**arguments), allow_private=True)


def fetch(tools, url):
    return asyncio.run(tools.fetch(url, None, None, None))


@ceiling("TOOL_REQUEST_BYTES")
def request_over_http(site, size):
    opening = gateway_on_a_thread(site.guard(), routes={"/mcp": McpRoute().answer})
    gateway, ping = site.enter_context(opening), b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    headers = {"Guard402-Token": gateway.token, "Content-Type": "application/json"}
    chunks = iter([ping, b" " * (size - len(ping))])
    answer = httpx.post(f"{gateway.url}/mcp", headers=headers, content=chunks, trust_env=False)
    return either(answer.text, '"result"', "request_too_large")


@ceiling("TOOL_ANSWER_BYTES")
def answer(site, size):
    result = fetch(tools_at(site), site.route(padded({}, size)))
    assert result["more"]["length"] == min(size, limits.TOOL_ANSWER_BYTES)
    return not result["cut_short"]


@ceiling("TOOL_PAGE_CHARACTERS")
def page(site, size):
    result = fetch(tools_at(site), site.route(padded({}, size)))
    assert len(result["body"]) == min(size, limits.TOOL_PAGE_CHARACTERS)
    return result["more"] is None


@ceiling("TOOL_KEPT_ANSWERS")
def kept_answers(site, count):
    tools, url = tools_at(site), site.route(padded({}, limits.TOOL_PAGE_CHARACTERS + 1))
    first, *_ = (fetch(tools, url)["more"] for _ in range(count))
    return taken(lambda: tools.read_more(first["answer_id"], first["offset"]), "The last 16")


@ceiling("TOOL_KEPT_CHARACTERS", lowered=200_000)
def kept_characters(site, size):
    kept, small = KeptAnswers(), limits.TOOL_PAGE_CHARACTERS + 1
    anns = kept.first_page("ann", Content("a" * small, "text"))["more"]
    bobs = kept.first_page("bob", Content("b" * (size - small), "text"))["more"]
    assert kept.page("ann", anns["answer_id"], anns["offset"])["body"] == "a"
    return taken(lambda: kept.page("bob", bobs["answer_id"], 0), "No answer is kept")


@ceiling("TOOL_HEADER_CHARACTERS", lowered=1000)  # httpx reads no head over 100 KiB.
def response_headers(site, size):
    link = "x" * (size - len("link" + "location" + "/job"))

    def accept(handler):
        handler.wfile.write(f"HTTP/1.0 202 OK\r\nLink: {link}\r\nLocation: /job\r\n\r\n".encode())

    shown = fetch(tools_at(site), site.route(accept))["headers"]
    assert shown["location"] == "/job"
    return shown.get("link") == link


@ceiling("TOOL_PAYMENTS_LISTED", lowered=5)
def listed(site, count):
    guard = site.guard()
    for _ in range(count):
        site.shop.client(guard).get(URL)
    found = len(AgentTools(guard).payments(count, False)["payments"])
    assert found == min(count, limits.TOOL_PAYMENTS_LISTED)
    return found == count


@deadline("TOOL_FETCH_SECONDS")
@deadline("TOOL_SILENCE_SECONDS")
def silence(site, hangs):
    result = fetch(tools_at(site, paid_timeout=0.1), site.slow(hangs))
    assert result.get("status") == 200 or "Timeout" in result["error"]["message"]
    return "error" not in result


@deadline("TOOL_LATE_CANCEL_SECONDS")
def late_cancellation(site, hangs):
    tools = tools_at(site)

    async def fetch_and_cancel(url):
        await tools.fetch(url, None, None, None, request_id=7)
        await asyncio.sleep(2 * limits.TOOL_LATE_CANCEL_SECONDS if hangs else 0)
        await tools.note_cancelled(7)

    with on_loopback(site.shop) as url:
        asyncio.run(fetch_and_cancel(url))
    [payment] = tools.payments(1, False)["payments"]
    return not payment["delivered"]


@deadline("TOOL_BODY_SECONDS")
def dripping_body(site, hangs):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while hangs and not site.over.wait(0.02):
            handler.wfile.write(b".")

    return not fetch(tools_at(site), site.route(drip))["cut_short"]
