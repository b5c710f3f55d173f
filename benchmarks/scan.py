"""A scan against the same probes one after another: `python -m benchmarks.scan`.

1,000 endpoints on 50 loopback origins each take 100 ms to answer. The sellers have a process of
their own. Both runs probe all 1,000 and record each in a fresh store, so this takes two minutes.
"""

import asyncio
import multiprocessing
import os
import resource
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.seller import OPTION
from guard402.model.encoding import encode_header
from guard402.sellers.scan import scan

ORIGINS, ENDPOINTS, ANSWER_SECONDS, TARGET = 50, 1000, 0.1, 6


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
    url = f"http://127.0.0.1:{writer.get_extra_info('sockname')[1]}{path}"
    header = encode_header({"x402Version": 2, "resource": {"url": url}, "accepts": [OPTION]})
    await asyncio.sleep(ANSWER_SECONDS)
    writer.write(f"HTTP/1.1 402 X\r\npayment-required: {header}\r\n\r\n".encode())
    writer.close()


def sell(parent: Connection) -> None:
    async def serve() -> None:
        servers = [await asyncio.start_server(answer, "127.0.0.1", 0) for _ in range(ORIGINS)]
        parent.send([server.sockets[0].getsockname()[1] for server in servers])
        await asyncio.Event().wait()

    asyncio.run(serve())


def timed(urls: list[str], **options: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        report = scan(urls, allow_private=True, store=Path(folder, "store"), **options)
    if report.verdict != "PASS":
        sys.exit(f"Not every endpoint passed: {report.problems}")
    return report.seconds


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=sell, args=(theirs,), daemon=True).start()
    paths = range(ENDPOINTS // ORIGINS)
    # Grouped by seller, as listings are, which is the hard order for a per-origin limit.
    urls = [f"http://127.0.0.1:{port}/{path}" for port in ours.recv() for path in paths]
    together, in_turn = timed(urls), timed(urls, concurrency=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(urls)} endpoints: {together:.1f} s, against {in_turn:.1f} s one after another")
    print(f"{in_turn / together:.1f} times faster (target {TARGET}), peak memory {peak:.0f} MiB")
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    sys.exit(in_turn / together < TARGET)


if __name__ == "__main__":
    main()
