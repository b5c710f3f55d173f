"""Exporting a large ledger: `python -m benchmarks.export [sqlite] [postgres]`."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Row, call, report, seconds_to_pay
from tests.rig.postgres import postgres_server

SMALL, LARGE = 10_000, 1_000_000
# A child's peak memory starts from its parent's, so the export's parent is a bare interpreter.
_MEASURE = """
import resource, subprocess, sys
export = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
lines = sum(1 for _ in export.stdout)
print(export.wait(), lines, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def sqlite(bench: Bench) -> Iterator[Row]:
    yield from _export(bench, "SQLite", bench.store(), bench.store())


def postgres(bench: Bench) -> Iterator[Row]:
    with postgres_server() as server:
        small, large = (server.url(server.new_database()) for _ in range(2))
        yield from _export(bench, "PostgreSQL", small, large)


def _export(bench: Bench, name: str, small: Path | str, large: Path | str) -> Iterator[Row]:
    least = _peak_memory(_start(bench, bench.filled(small, SMALL)), SMALL)
    buyer = bench.buyer("guard", "/data", bench.filled(large, LARGE))
    call(buyer, 10)
    usual = [seconds_to_pay(buyer) for _ in range(2000)]
    started, export, during = time.perf_counter(), _start(bench, large), []
    while export.poll() is None:
        during.append(seconds_to_pay(buyer))
    median = statistics.median(usual)
    yield f"{name}: seconds to export 1,000,000 payments", time.perf_counter() - started, None
    yield "  peak memory, over that for 10,000", _peak_memory(export, LARGE) / least, 1.5
    yield f"  slowest of {len(during):,} payments meanwhile, over usual", max(during) / median, 10
    yield f"  slowest of {len(usual):,} with no export, over usual", max(usual) / median, None


def _start(bench: Bench, store: Path | str) -> subprocess.Popen[str]:
    config = bench.store().with_name("config.toml")
    config.write_text(f"store = {json.dumps(str(store))}\n")
    script = Path(sys.executable).with_name("guard402")
    command = [sys.executable, "-c", _MEASURE, script, "payments", "--csv", "--config", config]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)


def _peak_memory(export: subprocess.Popen[str], rows: int) -> int:
    status, lines, peak = map(int, export.communicate()[0].split())
    assert status == 0 and lines > rows
    return peak


if __name__ == "__main__":
    report(sqlite, postgres)
