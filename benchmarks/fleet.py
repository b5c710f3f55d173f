"""Many payers on one budget: `python -m benchmarks.fleet [trips] [local] [distant] [burst]`.

A refusal, such as a lock error, ends a buyer and with it the benchmark.
"""

import asyncio
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import psutil

from benchmarks.bench import Bench, Row, call, report
from guard402 import EvmSigner, Guard
from tests.rig.postgres import Postgres, postgres_server
from tests.rig.relay import relay_to
from tests.shop import URL, Shop

PAYMENTS_EACH, IN_FLIGHT = 100, 200
LATENCY_SECONDS = 0.005


def payments_a_second(bench: Bench, processes: int, store: Path | str) -> tuple[float, float]:
    """The rate, and the percentage of the machine's CPU that was in use."""
    buyers = [bench.buyer("guard", "/data", store) for _ in range(processes)]
    for buyer in buyers:
        call(buyer, 1)
    psutil.cpu_percent()  # Each reading covers the time since the last.
    started = time.perf_counter()
    for buyer in buyers:
        print(PAYMENTS_EACH, file=buyer.stdin, flush=True)
    assert all(buyer.stdout and buyer.stdout.readline() for buyer in buyers)
    rate = processes * PAYMENTS_EACH / (time.perf_counter() - started)
    busy = psutil.cpu_percent()
    for buyer in buyers:
        buyer.communicate()
    return rate, busy


def trips(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server, relay_to(server.port) as relay:
        buyer = bench.buyer("guard-budgets", "/data", server.url(server.new_database(), relay.port))
        call(buyer, 10)
        relay.round_trips = 0
        call(buyer, 160)
        yield "round trips for a warm payment, with four budgets", relay.round_trips / 160, 4


def local(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server:
        for processes in (1, 4, 16):
            stores = {"SQLite": bench.store(), "PostgreSQL": server.url(server.new_database())}
            for name, store in stores.items():
                rate, _ = payments_a_second(bench, processes, store)
                yield f"payments a second, {processes} on {name}", rate, None


def distant(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server, relay_to(server.port, LATENCY_SECONDS) as relay:
        (one, _), (eight, busy) = (
            payments_a_second(bench, processes, server.url(server.new_database(), relay.port))
            for processes in (1, 8)
        )
        yield "payments a second at 5 ms of latency, one process", one, None
        yield "  eight processes", eight, None
        yield "  eight over one, which should be 4 unless the CPU is full", eight / one, None
        yield "  percent of the CPU in use with eight", busy, None


def burst(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server, relay_to(server.port, LATENCY_SECONDS) as relay:
        connections = asyncio.run(_connections_in_flight(server, relay.port))
        yield f"connections for {IN_FLIGHT} payments at once, at 5 ms of latency", connections, None


async def _connections_in_flight(server: Postgres, port: int) -> int:
    """The seller answers nobody until every payment has reached it."""
    database, shop = server.new_database(), Shop()
    arrived, counted = asyncio.Barrier(IN_FLIGHT + 1), asyncio.Event()

    async def seller(request: httpx.Request) -> httpx.Response:
        if "PAYMENT-SIGNATURE" in request.headers:
            await arrived.wait()
            await counted.wait()
        return shop(request)

    with Guard([EvmSigner.from_key("42" * 32)], store=server.url(database, port)) as guard:
        client = guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(seller)))
        calls = asyncio.gather(*(client.get(URL) for _ in range(IN_FLIGHT)))
        await arrived.wait()
        rows = server.query(f"SELECT pid FROM pg_stat_activity WHERE datname = '{database}'")
        counted.set()
        await calls
    assert len(shop.nonces) == IN_FLIGHT
    return len(rows)


if __name__ == "__main__":
    report(trips, local, distant, burst)
