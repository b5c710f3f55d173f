"""Signals, the terminal and exit codes, with real processes and a real shell on a real pty."""

import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.processes import COMMAND
from tests.rig.programs import require
from tests.rig.waiting import wait_until

# It names each signal that it gets, and obeys what is typed. SIGUSR2 is the tests' full stop:
# signals are passed on in order, so a second copy of an earlier one would come before it.
REPORTER = """
import os, select, signal, sys
signals, wake = os.pipe()
os.set_blocking(wake, False)
signal.set_wakeup_fd(wake)
for name in "INT QUIT TERM HUP USR1 USR2".split():
    signal.signal(signal.Signals["SIG" + name], lambda *_: None)
print("ready", os.getppid(), os.getpid(), os.isatty(0), flush=True)
while True:
    if signals in select.select([0, signals], [], [])[0]:
        print("got", signal.Signals(os.read(signals, 1)[0]).name, flush=True)
    elif (line := os.read(0, 100).strip()) == b"suspend":
        os.kill(os.getpid(), signal.SIGTSTP)
    elif line in (b"", b"quit"):
        sys.exit(7)
    else:
        print("read", line.decode(), flush=True)
"""
RUN = [*COMMAND, "run"]
PATIENCE = 60


@pytest.fixture
def reporter(tmp_path):
    (tmp_path / "reporter.py").write_text(REPORTER)
    return [*RUN, sys.executable, "-S", str(tmp_path / "reporter.py")]


class Terminal:
    """A program that leads a session on a terminal of its own."""

    def __init__(self, *command):
        self._fd, theirs = pty.openpty()
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen([sys.executable, "-c", login, *command], stdin=theirs)
        os.close(theirs)
        self._unread = ""

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self._unread)):
            assert select.select([self._fd], [], [], PATIENCE)[0], (pattern, self._unread)
            self._unread += os.read(self._fd, 4096).decode()
        self._unread = self._unread[match.end() :]
        return match

    def hang_up(self):
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE)
        self.process.kill()


def wait_until_stopped(pid):
    stat = Path(f"/proc/{pid}/stat")
    wait_until(lambda: stat.read_text().rpartition(") ")[2][0] == "T", PATIENCE)


def wait_until_no_signal_is_pending(pid):
    status = Path(f"/proc/{pid}/status")
    wait_until(lambda: re.search(r"ShdPnd:\s0+\n", status.read_text()), PATIENCE)


def test_keys_and_job_control_under_a_shell(reporter):
    with Terminal(require("bash"), "--norc", "--noediting", "+o", "history", "-i") as terminal:
        terminal.type(f"{shlex.join(reporter)}\n")
        ours = int(terminal.expect(r"ready (\d+) \d+ True")[1])

        def assert_arrives_once(name):
            assert terminal.expect(r"got (\w+)\r")[1] == name
            os.kill(ours, signal.SIGUSR2)
            assert terminal.expect(r"got (\w+)\r")[1] == "SIGUSR2"

        for key, name in (("\x03", "SIGINT"), ("\x1c", "SIGQUIT")):
            terminal.type(key)
            assert_arrives_once(name)
        os.kill(ours, signal.SIGINT)  # to us alone, though we are in the foreground
        assert_arrives_once("SIGINT")

        # An editor or a coding agent reads Ctrl-Z as a key, and then stops itself.
        for keys in ("\x1a", "suspend\n"):
            terminal.type(keys)
            terminal.expect("Stopped")
            terminal.type("fg\n")
            terminal.expect(r"reporter\.py\r\n(?s:.*)reporter\.py\r\n")
            terminal.type("hello\n")
            terminal.expect("read hello")
            # The SIGCONT from fg is passed on too. If it came late, it would undo the next stop.
            wait_until_no_signal_is_pending(ours)
            os.kill(ours, signal.SIGUSR2)
            terminal.expect("got SIGUSR2")

        terminal.type("quit\n")
        terminal.expect("guard402: ")
        terminal.type("echo code $?\n")
        assert terminal.expect(r"code (\d+)")[1] == "7"


def test_ctrl_c_ends_a_shells_loop_which_would_start_a_new_budget():
    once = shlex.join([*RUN, "sh", "-c", "echo ready; exec sleep 600"])
    with Terminal(require("bash"), "-c", f"for n in 1 2; do {once}; exit 5; done") as terminal:
        terminal.expect("ready")
        terminal.type("\x03")
        terminal.expect("spent nothing")
        assert terminal.process.wait(PATIENCE) == -signal.SIGINT


def test_a_closed_terminal_ends_the_command():
    """As under `ssh -t` or tmux, where we lead the session, and only we are told."""
    with Terminal(*RUN, "sh", "-c", "echo ready; exec sleep 600") as terminal:
        terminal.expect("ready")
        terminal.hang_up()
        assert terminal.process.wait(PATIENCE) == 128 + signal.SIGHUP


def test_with_no_terminal_each_signal_is_passed_on_once(reporter):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(reporter, text=True, process_group=0, **pipes) as process:
        child = int(process.stdout.readline().split()[2])
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"):
            process.send_signal(signal.Signals[name])
            assert process.stdout.readline() == f"got {name}\n"
        process.send_signal(signal.SIGTSTP)
        wait_until_stopped(child)
        process.send_signal(signal.SIGCONT)
        assert process.communicate("hello\n", PATIENCE)[0] == "read hello\n"
    assert process.returncode == 7


def test_a_signal_that_ends_the_command_leaves_a_summary_and_no_file(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    line = [*RUN, "sh", "-c", "echo $SSL_CERT_FILE; exec sleep 600"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(line, text=True, env=environment, **pipes) as process:
        bundle = Path(process.stdout.readline().strip())
        assert bundle.is_relative_to(folder) and bundle.exists()
        process.terminate()
        assert "spent nothing" in process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, list(folder.iterdir())) == (128 + signal.SIGTERM, [])


def test_the_command_inherits_bytes_files_and_signals_as_from_a_shell():
    script = "cat; cat <&3; yes | head -1; kill -HUP $$; kill -PIPE $$"
    line = f"trap '' HUP CHLD; exec {shlex.join([*RUN, 'sh', '-c', script])} 3<<<three"
    done = subprocess.run([require("bash"), "-c", line], input=b"\xff\0\n", capture_output=True)
    assert (done.returncode, done.stdout) == (128 + signal.SIGPIPE, b"\xff\0\nthree\ny\n")
    assert b"yes:" not in done.stderr


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("missing", 127, "no such command"),
        ("", 127, "no such command"),
        ("./plain", 126, "Permission denied"),
        ("./text", 126, "#!"),
    ],
)
def test_a_command_that_cannot_start(name, code, said, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain").write_text("#!/bin/sh\n")
    (tmp_path / "text").write_text("echo hello\n")
    (tmp_path / "text").chmod(0o755)
    outcome = cli("run", name, "--json")
    assert (outcome.code, outcome.out) == (code, "")
    assert said in outcome.err and "spent" not in outcome.err
