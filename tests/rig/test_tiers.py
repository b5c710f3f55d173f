"""The tiers and the skips, seen from outside: each test runs pytest on a small file of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiers import SLOW_PATHS

TESTS = Path(__file__).parents[1]
SAMPLE = """
import pytest

@pytest.fixture
def release(): ...

@pytest.fixture
def old(release): ...

@pytest.fixture
def store(): ...

def test_plain(): ...

def test_old(old): ...

@pytest.mark.slow
def test_marked(): ...

@pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)
def test_stored(store): ...
"""


@pytest.fixture
def run(tmp_path):
    """run(*arguments, **environment): what pytest prints for the sample, with nothing on PATH."""
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = slow")
    bare = {"PATH": str(tmp_path), "PYTHONPATH": str(TESTS.parent), "CI": ""}
    bare["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    def run(*arguments, **environment):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.tiers", *arguments]
        options = {"cwd": tmp_path, "env": os.environ | bare | environment}
        return subprocess.run(command, capture_output=True, text=True, **options).stdout

    return run


def test_a_tier_follows_from_fixtures_and_marks(run):
    def names(*arguments):
        return {line.partition("::")[2] for line in run("--co", *arguments).splitlines()} - {""}

    assert names("--quick") == {"test_plain", "test_stored[sqlite]"}
    assert names("-m", "slow") == {"test_old", "test_marked", "test_stored[postgres]"}


def test_a_missing_program_is_a_skip_that_says_how_to_get_it(run):
    output = run("-k", "test_old")
    assert "1 skipped: git is missing. Get it with apt-get or brew: install git." in output
    assert "test_sample.py (1)" in output


def test_a_missing_program_fails_in_ci(run):
    output = run("-k", "test_old", CI="true")
    assert "git is missing" in output and "1 error" in output and "skipped" not in output


def test_every_slow_path_exists():
    assert [pattern for pattern in SLOW_PATHS if not any(TESTS.glob(pattern))] == []
