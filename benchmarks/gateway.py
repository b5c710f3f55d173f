"""What the gateway costs: `python -m benchmarks.gateway [cpu] [memory] [connections]`.

A real `guard402 serve` pays an https seller on loopback. This process is its agent.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import repeat

import httpx
import psutil

from benchmarks.bench import Bench, Row, call, report
from benchmarks.buyer import KEY
from benchmarks.overhead import CALLS, ROUNDS, ratio
from benchmarks.seller import MEGABYTE, seller_process
from guard402 import Guard
from tests.gateway.rig import Gateway, serve_process

CONNECTIONS = 500
SAMPLE_SECONDS = 0.002
SMALL_MEGABYTES = (
    25  # Over RESPELT_BODY_BYTES, up to which a paid upload is read as JSON in memory.
)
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
    process, client, sizes = psutil.Process(gateway.process.pid), gateway.client(way), []

    def transfer() -> None:
        upload, length = repeat(MEGABYTE, sent), {"Content-Length": str(sent * len(MEGABYTE))}
        with client.stream("POST", url, content=upload, headers=length, timeout=300) as response:
            assert sum(map(len, response.raise_for_status().iter_raw())) >= received * len(MEGABYTE)

    with ThreadPoolExecutor() as threads:
        done = threads.submit(transfer)
        while not wait([done], SAMPLE_SECONDS).done:
            sizes.append(process.memory_info().rss)
        done.result()
    return max(sizes)


def memory(bench: Bench) -> Iterator[Row]:
    streams = [
        ("paid download", 1000, lambda size: (f"/megabytes/{size}", 0, size)),
        ("free upload", 1000, lambda size: ("/free", size, 0)),
        ("paid upload", 250, lambda size: ("/data", size, 0)),
    ]
    for way, by in WAYS.items():
        for what, most, request in streams:
            with serving(bench) as gateway:
                small, large = (
                    _peak_memory(gateway, way, bench.url + path, sent, received)
                    for path, sent, received in map(request, (SMALL_MEGABYTES, most))
                )
            yield f"memory, {most} MB over {SMALL_MEGABYTES}: {what} {by}", large / small, 1.1


async def _hold(gateway: Gateway, url: str) -> tuple[Counter[str], int]:
    """Each opens a tunnel and pays, waits for all the others, and pays again in the same one.

    Returns what went wrong, and how many connections the gateway had in between.
    """
    proxy, forever = gateway.proxy_url(), httpx.Limits(keepalive_expiry=None)
    options = {"proxy": proxy, "verify": gateway.trust, "limits": forever, "timeout": 300}
    clients = [httpx.AsyncClient(**options) for _ in range(CONNECTIONS)]
    errors: Counter[str] = Counter()
    streams: dict[int, object] = {}

    async def pay(number: int) -> None:
        try:
            response = await clients[number].get(f"{url}/data?n={number}")
        except httpx.HTTPError as error:
            errors[repr(error)] += 1
            return
        stream = response.extensions["network_stream"]
        if response.status_code != 200 or "Guard402-Payment" not in response.headers:
            errors[f"{response.status_code} {response.text:.200}"] += 1
        elif streams.setdefault(number, stream) is not stream:
            errors["the connection was closed"] += 1

    await asyncio.gather(*map(pay, range(CONNECTIONS)))
    sockets = psutil.Process(gateway.process.pid).net_connections()
    held = sum(each.laddr.port == gateway.port and each.status == "ESTABLISHED" for each in sockets)
    await asyncio.gather(*map(pay, range(CONNECTIONS)))
    await asyncio.gather(*(client.aclose() for client in clients))
    return errors, held


def connections(bench: Bench) -> Iterator[Row]:
    with serving(bench) as gateway:
        process = psutil.Process(gateway.process.pid)
        gateway.client("prefix", headers={"Connection": "close"}).get(f"{bench.url}/data")
        before = process.memory_info().rss
        errors, held = asyncio.run(_hold(gateway, bench.url))
        yield f"errors among {CONNECTIONS} connections that each pay twice", errors.total(), 0
        for error, count in errors.most_common(5):
            yield f"  {error}", count, None
        yield "  connections that were open at once", held, None
        yield "  memory, over that for one", process.memory_info().rss / before, None


if __name__ == "__main__":
    report(cpu, memory, connections)
