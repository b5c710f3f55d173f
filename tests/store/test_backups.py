"""The manual's backup commands make a whole copy that only its owner can read."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.rig.programs import require
from tests.shop import URL

DOCS = Path(__file__).parents[2] / "docs/reference"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store", "page", "program"),
    [("sqlite", "config.md", "sqlite3"), ("postgres", "fleet.md", "pg_dump")],
    indirect=["store"],
)
def test_a_backup_is_private(guard, shop, store, home, page, program):
    folder = require("postgres" if program == "pg_dump" else program).parent
    shop.client(guard).get(URL)
    [command] = re.findall(f"`([^`\n]*{program} [^`\n]*)`", (DOCS / page).read_text())
    home.mkdir(exist_ok=True)
    settings = {"DATABASE_URL": store, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    subprocess.run(["sh", "-c", command], cwd=home, env=settings, umask=0o022, check=True)

    [copy] = home.glob("copy.*")
    assert copy.stat().st_mode & 0o777 == 0o600
    assert guard.payments()[0].id.encode() in copy.read_bytes()
