"""RPCs and services."""

import json
import re
import time

import httpx

from guard402 import AgentClient, ServiceError
from guard402.chain.rpcs import Rpcs
from guard402.model import limits
from guard402.model.networks import BASE
from guard402.store import open_store
from tests.fixtures import Clock
from tests.limits.trial import ceiling, deadline, either, padded, taken
from tests.shop import POLYGON, URL, option

HEAD = 1_000_000
UNKNOWN = {"payer": "0x" + "1" * 40, "nonce": "0x" + "2" * 64}


def node(used=False, on_call=lambda call: None):
    """A Base node on which no log is ever found."""

    def answer(call):
        on_call(call)
        result = {
            "eth_chainId": hex(8453),
            "eth_getBlockByNumber": {"number": hex(HEAD), "timestamp": hex(int(time.time()))},
            "eth_call": f"0x{used:064x}",
            "eth_getLogs": [],
        }.get(call["method"])
        return {"jsonrpc": "2.0", "id": call["id"], "result": result}

    def respond(handler):
        calls = json.loads(handler.body)
        return list(map(answer, calls)) if isinstance(calls, list) else answer(calls)

    return respond


def status_from(site, route):
    return json.dumps(site.guard(rpc={"base": site.route(route)}).status(**UNKNOWN).to_json())


@ceiling("RPC_ANSWER_BYTES")
def rpc_answer(site, size):
    return either(status_from(site, padded(node(), size)), "valid_before_unknown", "8 MiB")


@deadline("RPC_QUESTION_SECONDS")
@deadline("RPC_CALL_SECONDS")
def slow_rpc(site, hangs):
    respond = node(on_call=lambda call: site.hang(hangs))
    status = status_from(site, lambda handler: (200, {}, respond(handler)))
    return either(status, "valid_before_unknown", "timed out")


@ceiling("RPC_PAUSE_SECONDS", step=10)
def rpc_pause(site, seconds):
    guard = site.guard(rpc={"base": site.route((429, {"retry-after": seconds}, b""))})
    status = json.dumps(guard.status(**UNKNOWN).to_json())
    return int(re.search(r"for (\d+) s more", status)[1]) > seconds - 5


@ceiling("RPC_HURRIED_WAIT_SECONDS", step=0.5, lowered=1.0)
def hurried_rpc(site, seconds):
    limited, respond = [(429, {"retry-after": seconds}, b"")], node()
    url = site.route(lambda handler: limited.pop() if limited else (200, {}, respond(handler)))
    rpcs = Rpcs({"base": url})
    return taken(lambda: rpcs.first_answer(BASE, lambda rpc: rpc.call("eth_chainId")), "our rate")


@ceiling("LOG_WINDOW_BLOCKS")
def log_window(site, depth):
    calls = []
    respond = node(used=True, on_call=calls.append)
    status_from(site, lambda handler: (200, {}, respond(handler)))
    starts = (call["params"][0]["fromBlock"] for call in calls if call["method"] == "eth_getLogs")
    return min(int(start, 16) for start in starts) <= HEAD - depth + 1


def buyer_on_two_networks(site, on_base, on_call=lambda call: None):
    """Gives a function that makes a new purchase, and says whether it was paid on Base."""

    def rpc(chain, balance):
        def respond(handler):
            calls = json.loads(handler.body)
            on_call(calls)
            results = {"eth_chainId": hex(chain), "eth_call": f"0x{balance():064x}"}
            return 200, {}, [{"id": c["id"], "result": results[c["method"]]} for c in calls]

        return site.route(respond, f"/{chain}")

    site.shop.sell(option(1), option(1, **POLYGON))
    rpcs = {"base": rpc(8453, on_base), "polygon": rpc(137, lambda: 10**9)}
    client = site.shop.client(site.guard(rpc=rpcs))

    def buy():
        client.get(URL, params={"n": len(site.shop.headers)})
        return site.shop.payments[-1]["accepted"]["network"] == "eip155:8453"

    return buy


@deadline("BALANCE_WAIT_SECONDS")
def slow_balance(site, hangs):
    return not buyer_on_two_networks(site, lambda: 0, lambda calls: site.hang(hangs))()


def is_kept(site, waits, before, after):
    """Whether a balance that changes on Base is still taken to be as it was."""
    balance = [before]
    buy = buyer_on_two_networks(site, lambda: balance[0])
    first = buy()
    balance[0] = after
    for _ in range(100 if waits else 3):
        time.sleep(0.05)
        if buy() != first:
            return False
    return True


@deadline("SHORT_BALANCE_SECONDS")
def short_balance(site, waits):
    return is_kept(site, waits, 0, 10**9)


@deadline("AMPLE_BALANCE_SECONDS")
def ample_balance(site, waits):
    return is_kept(site, waits, 10**9, 0)


def service(site, route):
    """A service that gives this answer on every path."""
    site.stall.sell = lambda path: site.route(route, path)
    return AgentClient(site.guard(), site.stall.url)


@ceiling("SERVICE_ANSWER_BYTES")
def service_answer(site, size):
    return taken(service(site, padded({"keys": []}, size)).keys, "4 MiB")


@ceiling("SERVICE_PAUSE_SECONDS", step=60)
def retry_after(site, seconds):
    client = service(site, (429, {"retry-after": seconds}, b"{}"))
    for _ in range(2):
        try:
            client.keys()
        except ServiceError as error:
            message = error.message
    wait = int(re.search(r"again for ([\d,]+) s", message)[1].replace(",", ""))
    return wait > seconds - 30


@deadline("DISCLOSURE_DNS_SECONDS")
def private_name(site, hangs):
    site.resolve_with(lambda host: site.hang(hangs) or ["127.0.0.1"])
    client = AgentClient(site.guard(), "https://service.test")  # which never resolves
    try:
        client.spot_check("https://shop.somewhere.dev/data")
    except ServiceError as error:
        return either(error.code, "passed_over", "service_down")


@ceiling("PAYMENTS_RESOLVED_PER_REFUSAL")
def resolved_before_a_refusal(site, count):
    nonces = set()
    respond = node(on_call=lambda c: c["method"] == "eth_call" and nonces.add(str(c["params"])))
    url = site.route(lambda handler: (200, {}, respond(handler)))
    clock = Clock()
    store = open_store(site.folder / "ledger.sqlite3", clock)
    guard = site.guard({"per_day": count / 100}, rpc={"base": url}, store=store)
    site.shop.answers = [httpx.Response(500) for _ in range(count)]
    for number in range(count):
        site.shop.client(guard).get(f"{URL}?n={number}")
    clock.advance(3600)
    assert site.shop.refusal(guard).code == "budget"
    assert len(nonces) == min(count, limits.PAYMENTS_RESOLVED_PER_REFUSAL)
    return len(nonces) == count
