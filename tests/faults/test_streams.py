"""Standard streams that are full, closed, or a pipe that nobody reads."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.cli.processes import COMMAND

needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def shell(line, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    done = subprocess.run(f"exec {shlex.join(COMMAND)} {line}", shell=True, text=True, **streams)
    assert "Traceback" not in (done.stderr or "") and "Exception" not in (done.stderr or "")
    return done


@pytest.fixture
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@needs_full_device
@pytest.mark.parametrize("line", ["rules", "budget --json", "payments --csv"])
def test_a_full_stdout_is_told_on_stderr(line):
    done = shell(f"{line} >/dev/full")
    assert (done.returncode, "No space left" in done.stderr) == (2, True)


@needs_full_device
@pytest.mark.parametrize("flags", ["", "--json"])
def test_content_lost_to_a_full_stdout_is_not_bought_again(cli, sandbox, on_record, flags):
    done = shell(f"pay {sandbox.url} {flags} >/dev/full")
    assert done.returncode == 4
    assert "No space left" in done.stderr and "charged once at most" in done.stderr
    cli("pay", sandbox.url)
    assert on_record() == 1


@pytest.mark.parametrize("stderr", [pytest.param("2>/dev/full", marks=needs_full_device), "2>&-"])
def test_without_stderr_the_content_and_the_exit_code_are_the_same(sandbox, on_record, stderr):
    done = shell(f"pay {sandbox.url} {stderr}")
    assert (done.returncode, done.stdout, on_record()) == (0, '{"paid":true,"path":"/data"}', 1)
    assert shell(f"pay --no-such-flag {stderr}").returncode == 2


def test_a_closed_stream_is_an_empty_one(sandbox, on_record):
    done = shell(f"pay {sandbox.url} -d @- <&- >&-")
    assert (done.returncode, done.stderr[:10], on_record()) == (0, "Paid $0.01", 1)


@pytest.mark.parametrize("line", ["rules", "budget --json", "--help"])
def test_a_closed_pipe_ends_a_command_quietly(unread_pipe, line):
    done = shell(line, stdout=unread_pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_json_that_nobody_read_is_not_bought_again(cli, sandbox, on_record, unread_pipe):
    done = shell(f"pay {sandbox.url} --json", stdout=unread_pipe)
    assert (done.returncode, "charged once at most" in done.stderr) == (4, True)
    cli("pay", sandbox.url)
    assert on_record() == 1
