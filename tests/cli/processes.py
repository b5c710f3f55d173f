"""guard402 as a real process, with pipes or on a terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

COMMAND = [sys.executable, "-m", "guard402_cli"]


def run_process(*arguments, stdin=b""):
    return subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True)


def on_terminal(*arguments, answers=()):
    """Types each (prompt, answer) once its prompt shows. Gives the exit code and the screen."""
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    # In a session of its own, getpass cannot reach the terminal of whoever runs the tests.
    with subprocess.Popen([*COMMAND, *arguments], **streams, start_new_session=True) as process:
        os.close(theirs)
        screen, waiting = b"", list(answers)
        with suppress(OSError), os.fdopen(ours, "r+b", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                screen += chunk
                if waiting and waiting[0][0].encode() in screen:
                    terminal.write(waiting.pop(0)[1].encode() + b"\n")
    return process.returncode, screen.decode().replace("\r\n", "\n")
