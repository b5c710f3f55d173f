"""Every limit has a row in the manual, and holds in a process with little memory and time."""

import json
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from guard402.model import limits
from tests.limits.trial import cases_in

ROOT = Path(__file__).parents[2]
MODULES = (
    "alerts",
    "allowances",
    "challenges",
    "console",
    "inputs",
    "probes",
    "tools",
    "gateway",
    "peers",
    "retries",
    "sign_ins",
    "storage",
)
LIMITS = {name for name in vars(limits) if name.isupper()} - {"KIB", "MIB", "DAY"}
UNITS = {"KiB": 1024, "MiB": 1024**2, "day": 86_400, "days": 86_400, "million": 10**6}


@pytest.mark.parametrize("module", MODULES)
def test_limits_hold_under_a_cap_on_memory_and_time(module):
    child = subprocess.run(
        [sys.executable, "-m", "tests.limits.trial", module],
        cwd=ROOT,
        env=os.environ | {"MALLOC_ARENA_MAX": "2"},  # Each would reserve 64 MiB of the cap.
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert child.returncode == 0, child.stderr[-2000:]
    assert json.loads(child.stdout) == []


def test_every_limit_has_a_case():
    assert {case.limit for module in MODULES for case in cases_in(module)} == LIMITS


def test_the_manual_has_each_limit_once_with_its_value():
    page = (ROOT / "docs/reference/limits.md").read_text()
    rows = re.findall(r"(?m)^\|[^|]+\| \$?([\d,.]+) ?(\w*) \|[^|]+\| `(\w+)` \|$", page)
    documented = [
        (name, float(Decimal(number.replace(",", "")) * UNITS.get(unit, 1)))
        for number, unit, name in rows
    ]
    assert sorted(documented) == sorted((name, getattr(limits, name)) for name in LIMITS)
