"""Real sellers' data, when a copy lies beside the repository. Its URLs are never requested."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not here")
    return SHARED / name


def shared_rows(name):
    return [json.loads(line) for line in shared_file(name).read_text("utf-8").splitlines()]
