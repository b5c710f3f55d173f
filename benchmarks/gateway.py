"""What the gateway costs: `python -m benchmarks.gateway [cpu] [memory] [connections]`.

A real `guard402 serve` pays an https seller on loopback. This process is its agent.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import psutil

from benchmarks.bench import Bench, Row, call, report
from benchmarks.buyer import KEY
from benchmarks.overhead import CALLS, ROUNDS, ratio
from benchmarks.seller import MEGABYTE, seller_process
from guard402 import Guard
from tests.gateway.rig import Gateway, serve_process

CONNECTIONS = 500
WAYS = {"prefix": "by prefix", "proxy": "through CONNECT"}


@contextmanager
def serving(bench: Bench) -> Iterator[Gateway]:
    """Also moves the bench to an https seller, which its buyers and the gateway trust."""
    store = bench.store()
    (store.parent / "config.toml").write_text("[policy]\nper_day = 1000000\n")
    os.environ["SSL_CERT_FILE"] = roots = str(store.parent / "roots.pem")
    settings = {"GUARD402_HOME": str(store.parent), "GUARD402_EVM_KEY": KEY, "no_proxy": "*"}
    with (
        seller_process(roots) as bench.url,
        serve_process(["--allow-private"], settings) as gateway,
        Guard([], store=store) as gateway.guard,
    ):
        yield gateway


def cpu(bench: Bench) -> Iterator[Row]:
    with serving(bench) as gateway:
        process, library = psutil.Process(gateway.process.pid), bench.buyer("guard-async", "/data")
        clients = {way: gateway.client(way) for way in WAYS}

        def seconds(way: str) -> float:
            before = sum(process.cpu_times()[:2])
            for _ in range(CALLS):
                assert "Guard402-Payment" in clients[way].get(f"{bench.url}/data").headers
            return sum(process.cpu_times()[:2]) - before

        turns = [[call(library, CALLS)[0], *map(seconds, WAYS)] for _ in range(ROUNDS + 1)]
    in_library, *in_gateway = map(list, zip(*turns[1:], strict=True))  # The first turn warms up.
    for way, own in zip(WAYS.values(), in_gateway, strict=True):
        yield f"paid call {way}, over the library", ratio(own, in_library), 2


def _peak_memory(gateway: Gateway, way: str, url: str, sent: int, received: int) -> int:
    """The gateway's largest resident size while so many megabytes go up and come down."""
    process, sizes = psutil.Process(gateway.process.pid), []

    def upload() -> Iterator[bytes]:
        for _ in range(sent):
            sizes.append(process.memory_info().rss)
            yield MEGABYTE

    client, length = gateway.client(way), {"Content-Length": str(sent * len(MEGABYTE))}
    with client.stream("POST", url, content=upload(), headers=length, timeout=300) as response:
        for _ in response.raise_for_status().iter_raw(len(MEGABYTE)):
            sizes.append(process.memory_info().rss)
    assert response.num_bytes_downloaded >= received * len(MEGABYTE)
    return max(sizes)


def memory(bench: Bench) -> Iterator[Row]:
    # The seller answers only once it has a whole upload. One that is paid for has a limit.
    streams = [
        ("a 1 GB paid download", 1000, lambda size: (f"/megabytes/{size}", 0, size)),
        ("a 1 GB free upload", 1000, lambda size: ("/free", size, 0)),
        ("a 250 MB paid upload", 250, lambda size: ("/data", size, 0)),
    ]
    for way, by in WAYS.items():
        for what, most, request in streams:
            with serving(bench) as gateway:
                small, large = (
                    _peak_memory(gateway, way, bench.url + path, sent, received)
                    for path, sent, received in map(request, (10, most))
                )
            yield f"memory for {what} {by}, over 10 MB", large / small, 1.1


async def _hold(gateway: Gateway, url: str) -> tuple[int, int]:
    """Each opens a tunnel and pays, waits for all the others, and pays again in the same one.

    Returns the number that failed, and how many connections the gateway had in between.
    """
    proxy, forever = gateway.proxy_url(), httpx.Limits(keepalive_expiry=None)
    options = {"proxy": proxy, "verify": gateway.trust, "limits": forever, "timeout": 300}
    clients = [httpx.AsyncClient(**options) for _ in range(CONNECTIONS)]

    async def pay(number: int) -> object:
        try:
            response = await clients[number].get(f"{url}/data?n={number}")
        except httpx.HTTPError:
            return None
        return response.extensions["network_stream"] if response.status_code == 200 else None

    first = await asyncio.gather(*map(pay, range(CONNECTIONS)))
    sockets = psutil.Process(gateway.process.pid).net_connections()
    held = sum(each.laddr.port == gateway.port and each.status == "ESTABLISHED" for each in sockets)
    second = await asyncio.gather(*map(pay, range(CONNECTIONS)))
    await asyncio.gather(*(client.aclose() for client in clients))
    return sum(a is None or a is not b for a, b in zip(first, second, strict=True)), held


def connections(bench: Bench) -> Iterator[Row]:
    with serving(bench) as gateway:
        process = psutil.Process(gateway.process.pid)
        gateway.client("prefix", headers={"Connection": "close"}).get(f"{bench.url}/data")
        before = process.memory_info().rss
        errors, held = asyncio.run(_hold(gateway, bench.url))
        yield f"errors among {CONNECTIONS} connections that each pay twice", errors, 0
        yield "  connections that were open at once", held, None
        yield "  memory, over that for one", process.memory_info().rss / before, None


if __name__ == "__main__":
    report(cpu, memory, connections)
