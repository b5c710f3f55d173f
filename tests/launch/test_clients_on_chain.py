"""Unchanged programs buy over https from the official seller, and the chain shows one charge."""

import json
import os
import subprocess
import sys

import pytest
from fastapi.responses import StreamingResponse

from guard402 import Guard
from tests.cli.processes import COMMAND
from tests.rig.programs import require
from tests.rig.seller import Seller

PRICE = 10_000
# Each program takes a base URL, and a token only if it goes by prefix.
FETCH = """
const [base, token] = process.argv.slice(1);
fetch(`${base}/data`, {headers: token ? {"Guard402-Token": token} : {}})
  .then((answer) => answer.json()).then((body) => console.log(body.data));
"""
REQUESTS = """
import sys, requests
base, *token = sys.argv[1:]
print(requests.get(f"{base}/data", headers=dict(zip(["Guard402-Token"], token))).json()["data"])
"""
OPENAI = """
import sys, openai
base, key, *_ = *sys.argv[1:], "unused"
client = openai.OpenAI(base_url=f"{base}/v1", api_key=key)
messages = [{"role": "user", "content": "Hi"}]
for chunk in client.chat.completions.create(model="m", messages=messages, stream=True):
    print(chunk.choices[0].delta.content, end="")
"""
OTHER_PYTHON_CLIENTS = """
import asyncio, sys, urllib.request, aiohttp, httpx
url = f"{sys.argv[1]}/data"
async def by_aiohttp():
    async with aiohttp.ClientSession(trust_env=True) as session, session.get(url) as answer:
        return await answer.text()
print(urllib.request.urlopen(url).read().decode(), end="")
print(httpx.get(url).text, asyncio.run(by_aiohttp()), sep="", end="")
"""


def command_of(client, base, token=None):
    if client == "curl":
        header = ["-H", f"Guard402-Token: {token}"] if token else []
        return [require("curl"), "-sS", *header, f"{base}/data"]
    arguments = [base, *filter(None, [token])]
    if client == "fetch":
        # By prefix, any Node will do.
        return [require("x402-typescript" if token else "proxy-node"), "-e", FETCH, *arguments]
    return [sys.executable, "-c", {"requests": REQUESTS, "openai": OPENAI}[client], *arguments]


each_client = pytest.mark.parametrize(
    ("client", "content"),
    [("curl", '{"data":"paid"}'), ("fetch", "paid\n"), ("requests", "paid\n"), ("openai", "paid")],
)


@pytest.fixture
def seller(evm, evm_facilitator, buyer, seller_tls, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", buyer.key)
    seller = Seller(evm, evm_facilitator)

    @seller.paid("POST /v1/chat/completions")
    def complete():
        chunks = (json.dumps({"choices": [{"delta": {"content": letter}}]}) for letter in "paid")
        events = (f"data: {data}\n\n" for data in (*chunks, "[DONE]"))
        return StreamingResponse(events, media_type="text/event-stream")

    with seller.serving(**seller_tls[1]):
        assert seller.url.startswith("https://")
        yield seller


@pytest.fixture
def moved(evm, buyer, seller):
    """moved(): what has left the buyer on the chain, and what has reached the seller."""
    before = evm.balance(buyer.address)
    return lambda: (before - evm.balance(buyer.address), evm.balance(seller.payee))


def through_run(command, roots):
    line = [*COMMAND, "run", "--budget", "2", "--allow-private", "--json", "--", *command]
    done = subprocess.run(line, env=os.environ | roots, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads(done.stderr.splitlines()[-1])


@each_client
def test_through_run(client, content, seller, moved, seller_tls):
    # Each user has named the seller's CA in the variable that their own client reads.
    variable = {"curl": "CURL_CA_BUNDLE", "fetch": "NODE_EXTRA_CA_CERTS"}
    variable |= {"requests": "REQUESTS_CA_BUNDLE", "openai": "SSL_CERT_FILE"}
    roots = {variable[client]: seller_tls[0], "NO_PROXY": "*"}
    printed, summary = through_run(command_of(client, seller.url), roots)
    assert (printed, moved()) == (content, (PRICE, PRICE))
    assert summary["totals"] == {"settled": "0.01", "at_risk": "0.00"}
    assert (summary["payments"], summary["undelivered"], summary["remaining"]) == (1, 0, "1.99")


def test_the_other_python_clients_through_run(seller, moved, seller_tls):
    command = [sys.executable, "-c", OTHER_PYTHON_CLIENTS, seller.url]
    printed, _ = through_run(command, {"SSL_CERT_FILE": seller_tls[0]})
    assert (printed, moved()) == ('{"data":"paid"}' * 3, (3 * PRICE, 3 * PRICE))


@each_client
def test_by_prefix_through_serve(client, content, seller, moved, seller_tls, start_serve):
    gateway = start_serve("--allow-private", SSL_CERT_FILE=seller_tls[0])
    with Guard.from_config(signers=()) as gateway.guard:
        command = command_of(client, f"{gateway.url}/{seller.url}", gateway.token)
        keyless = {name: text for name, text in os.environ.items() if "GUARD402" not in name}
        done = subprocess.run(command, env=keyless, capture_output=True, text=True)
        assert (done.stdout, moved()) == (content, (PRICE, PRICE)), done.stderr
        assert [payment.agent for payment in gateway.guard.payments()] == ["scout"]
