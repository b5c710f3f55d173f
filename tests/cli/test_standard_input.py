"""`-` is standard input wherever a file is read, even where a command loads it twice."""

import json
from pathlib import Path

import pytest

from guard402.testing import SandboxSeller
from tests.cli.processes import run_process

RELEASED = Path(__file__).parents[1] / "release/0.1.0"


@pytest.mark.parametrize(
    "line",
    [
        ["reconcile", "record.json", "--precheck"],
        ["verify", "report.json", "--keys", RELEASED / "keys.json"],
        ["verify", "--keys", "keys.json", RELEASED / "report.json"],
        ["preflight", "capture.json"],
    ],
)
def test_a_dash_gives_what_the_file_gives(line):
    [name] = [part for part in line if str(part).endswith(".json") and isinstance(part, str)]
    from_file = run_process(*(RELEASED / name if part == name else part for part in line))
    piped = run_process(
        *("-" if part == name else part for part in line), stdin=(RELEASED / name).read_bytes()
    )
    assert (piped.returncode, piped.stderr) == (0, b"")
    assert piped.stdout.split()[:2] == from_file.stdout.split()[:2]


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_a_piped_config_holds_for_the_whole_command(monkeypatch, tmp_path, pipe):
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    config = f"store = {json.dumps(str(tmp_path / 'own.sqlite3'))}".encode()
    with SandboxSeller().serve() as url:
        assert run_process("pay", url, "--config", pipe, stdin=config).returncode == 0
    assert (tmp_path / "own.sqlite3").exists()
