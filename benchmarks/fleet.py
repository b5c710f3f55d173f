"""Payments a second on one shared budget: `python -m benchmarks.fleet`.

A refusal, such as a lock error, ends a buyer and with it the benchmark.
"""

import asyncio
import time
from contextlib import ExitStack

import httpx

from benchmarks.overhead import Bench, call
from guard402 import EvmSigner, Guard
from tests.rig.postgres import Postgres, postgres_server
from tests.shop import URL, Shop

PAYMENTS, IN_FLIGHT = 1600, 200


def payments_a_second(processes: int, store: str | None) -> float:
    with ExitStack() as stack:
        bench = Bench(stack)
        shared = store or bench.store()
        buyers = [bench.buyer("guard", "/data", shared) for _ in range(processes)]
        for buyer in buyers:
            call(buyer, 1)
        started = time.perf_counter()
        for buyer in buyers:
            print(PAYMENTS // processes, file=buyer.stdin, flush=True)
        assert all(buyer.stdout and buyer.stdout.readline() for buyer in buyers)
        return PAYMENTS / (time.perf_counter() - started)


async def connections_in_flight(server: Postgres) -> int:
    """The seller answers nobody until every payment has reached it."""
    database, shop = server.new_database(), Shop()
    arrived, counted = asyncio.Barrier(IN_FLIGHT + 1), asyncio.Event()

    async def seller(request: httpx.Request) -> httpx.Response:
        if "PAYMENT-SIGNATURE" in request.headers:
            await arrived.wait()
            await counted.wait()
        return shop(request)

    with Guard([EvmSigner.from_key("42" * 32)], store=server.url(database)) as guard:
        client = guard.wrap(httpx.AsyncClient(transport=httpx.MockTransport(seller)))
        calls = asyncio.gather(*(client.get(URL) for _ in range(IN_FLIGHT)))
        await arrived.wait()
        rows = server.query(f"SELECT pid FROM pg_stat_activity WHERE datname = '{database}'")
        counted.set()
        await calls
    assert len(shop.nonces) == IN_FLIGHT
    return len(rows)


def main() -> None:
    with postgres_server() as server:
        print("processes  SQLite  PostgreSQL  (payments a second)")
        for processes in (1, 4, 16):
            stores = None, server.url(server.new_database())
            sqlite, postgres = (payments_a_second(processes, store) for store in stores)
            print(f"{processes:9}  {sqlite:6.0f}  {postgres:10.0f}", flush=True)
        connections = asyncio.run(connections_in_flight(server))
        print(f"{IN_FLIGHT} payments in flight from one process use {connections} connections.")


if __name__ == "__main__":
    main()
