"""What docs/explanation/architecture.md says of the code is true."""

import re
from pathlib import Path

import pytest

from guard402.purchase.states import TRANSITIONS
from guard402_cli.commands import COMMANDS

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "guard" / "guard402"
PAGE = (ROOT / "docs/explanation/architecture.md").read_text("utf-8")

CHAIN_SCHEME_OR_VERSION = re.compile(
    r"(?i:evm|solana|ethereum|eip.?\d|permit2|upto|blockhash|x402.?version)"
    r"|\bBASE\b|\bBase\b|[\"'`](base|exact)[\"'`]|(\b|_)[vV][12]\b|\.version\b"
)


@pytest.mark.parametrize("package", ["purchase", "policy"])
def test_the_flow_and_the_policy_name_no_chain_scheme_or_wire_version(package):
    named = [
        f"{file.relative_to(SOURCE)}: {line.strip()}"
        for file in (SOURCE / package).rglob("*.py")
        for line in file.read_text("utf-8").splitlines()
        if CHAIN_SCHEME_OR_VERSION.search(line)
    ]
    assert named == []


def test_the_state_diagram_is_the_table_that_the_code_uses():
    drawn = re.findall(r"(?m)^ +(\w+) --> (\w+): (.*)$", PAGE)
    assert sorted(drawn) == sorted(
        (before.name.lower(), after.name.lower(), event.value)
        for (before, event), after in TRANSITIONS.items()
    )


def test_every_command_is_placed_and_every_path_exists():
    rows = "".join(re.findall(r"(?m)^\| (.*?) \|", PAGE))
    assert [name for name in COMMANDS if f"`{name}`" not in rows] == []
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", PAGE)
    roots = (SOURCE, ROOT, ROOT / "cli")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
