"""Sorts the tests into two tiers, and skips those whose programs are missing.

A test is slow if it uses one of `SLOW_FIXTURES`, lies in `SLOW_PATHS` or is marked `slow`.
Every other test is quick, and `pytest --quick` runs only those.
"""

import os
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from tests.rig import programs
from tests.rig.programs import require

# Each fixture that starts something costly, and the programs that it runs.
SLOW_FIXTURES = {
    "_anvil": ["anvil"],
    "_litesvm": [],
    "_typescript": ["x402-typescript"],
    "postgres": ["postgres"],
    "release": ["git", "tar"],
}
# Patterns under tests/. `--quick` does not even import these.
SLOW_PATHS = (
    # They start processes, or wait.
    *("alerts", "cli", "console", "faults", "fuzz", "launch", "limits", "opinions"),
    *("sellers", "testing"),
    *("facade/test_start_up.py", "test_examples.py", "test_secrets.py", "store/test_postgres.py"),
    *("purchase/test_ceilings.py", "purchase/test_funded_network.py", "clients/test_sign_in.py"),
    *("policy/test_series.py", "docs/test_site.py", "docs/test_shown_output.py"),
    *("telemetry", "gateway"),
    # They import large SDKs.
    *("clients/test_session_*.py", "clients/test_requests.py", "clients/test_aiohttp.py"),
    *("metered", "rig", "stacks", "*/test_*on_chain.py"),
)
QUICK_SEEDS = 30


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only fast tests that need only Python")


def pytest_configure(config):
    if config.option.quick:
        os.environ.setdefault("GUARD402_SEEDS", str(QUICK_SEEDS))
        programs.allowed = False


def _slow_fixtures(item):
    names = set(item.fixturenames)
    # `store` asks for the server only as it runs, so the server is not among `fixturenames`.
    if hasattr(item, "callspec") and item.callspec.params.get("store") == "postgres":
        names.add("postgres")
    return sorted(names & SLOW_FIXTURES.keys())


@cache
def _slow_paths():
    return {path for pattern in SLOW_PATHS for path in Path(__file__).parent.glob(pattern)}


def _is_slow_path(path):
    return not _slow_paths().isdisjoint([path, *path.parents])


def pytest_ignore_collect(collection_path, config):
    return (config.option.quick and _is_slow_path(collection_path)) or None


@pytest.hookimpl(tryfirst=True)  # Before `-m slow` is applied.
def pytest_collection_modifyitems(config, items):
    slow_files = set(filter(_is_slow_path, {item.path for item in items}))
    for item in items:
        if item.path in slow_files or _slow_fixtures(item):
            item.add_marker("slow")
    if config.option.quick:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_runtest_setup(item):
    fixtures = _slow_fixtures(item)
    for fixture in fixtures:
        for program in SLOW_FIXTURES[fixture]:
            require(program)
    if "postgres" in fixtures and "pgbouncer" in item.name:  # It has no fixture of its own.
        require("pgbouncer")


def pytest_terminal_summary(terminalreporter):
    """Says how many tests were skipped for each reason, and in which files."""
    files_by_reason = {}
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        files_by_reason.setdefault(reason, Counter())[report.nodeid.partition("::")[0]] += 1
    if files_by_reason:
        terminalreporter.section("skipped", yellow=True)
    for reason, files in sorted(files_by_reason.items()):
        terminalreporter.line(f"{files.total()} skipped: {reason}")
        names = (f"{name.removeprefix('tests/')} ({n})" for name, n in sorted(files.items()))
        terminalreporter.line(f"    {', '.join(names)}")
