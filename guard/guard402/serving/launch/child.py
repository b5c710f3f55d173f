"""Runs a command as if its caller had: with the same streams, terminal and signals.

The command stays in our process group, so pipelines and job control work as they do without us. A
key such as Ctrl-C therefore reaches both processes, and we pass on only what was sent to us alone.
"""

import atexit
import errno
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from guard402.model.errors import GuardError
from guard402.model.text import quoted

_ENDING = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
_STOPPING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_FROM_A_TERMINAL = {signal.SIGINT, signal.SIGQUIT, *_STOPPING}
_PASSED_ON = {*_ENDING, *_STOPPING, signal.SIGCONT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
# As a shell reports them.
_NOT_RUNNABLE, _NOT_FOUND, _BY_SIGNAL = 126, 127, 128


class LaunchError(GuardError):
    """An error after which `run` exits with the command's code, or a shell's for it."""

    def __init__(self, exit_code: int, code: str, message: str, fix: str) -> None:
        super().__init__(code, message, fix)
        self.exit_code = exit_code


@contextmanager
def signals_held() -> Iterator[None]:
    """Keeps signals for `run_child`. Enter it before any thread starts, since each inherits it."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, the exit code is lost.
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    try:
        yield
    finally:
        # One that came as the command ended, such as a second Ctrl-C, must not cost the summary.
        _drop_pending()
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit code, or 128 plus the signal that ended it. Raises LaunchError."""
    if early := pending_end():
        return _BY_SIGNAL + early
    try:
        if not command[0]:  # as from an unset variable; posix_spawnp would raise ValueError
            raise FileNotFoundError(errno.ENOENT, "")
        pid = os.posix_spawnp(
            command[0], list(command), environment, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON
        )
    except OSError as error:
        raise _not_started(command[0], error) from None
    with _passing_signals_to(pid):
        while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
            _stop_too(os.WSTOPSIG(status))
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else _BY_SIGNAL - code


def pending_end() -> int | None:
    """A held signal that asks us to end. One that is ignored, as under nohup, does not count."""
    pending = signal.sigpending() & _ENDING
    return next((int(each) for each in pending if signal.getsignal(each) != signal.SIG_IGN), None)


def pass_on_ctrl_c(exit_code: int) -> None:
    """Makes this process end by SIGINT, if Ctrl-C ended the command.

    A shell leaves a loop or a script only for a program that died of the signal. After a mere exit
    code it would start the next `run`, with a new budget.
    """
    if exit_code == _BY_SIGNAL + signal.SIGINT and _has_terminal():
        atexit.register(_die_of_sigint)  # which is after the last alerts have gone


def _die_of_sigint() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)


def _not_started(program: str, error: OSError) -> LaunchError:
    missing = error.errno == errno.ENOENT
    reason = "there is no such command" if missing else error.strerror
    message = f"Could not run {quoted(program)}: {reason}."
    fix = "If it is a script, start it with a #! line." if error.errno == errno.ENOEXEC else ""
    return LaunchError(_NOT_FOUND if missing else _NOT_RUNNABLE, "not_started", message, fix)


@contextmanager
def _passing_signals_to(pid: int) -> Iterator[None]:
    ended = threading.Event()

    def pass_on() -> None:
        while True:
            number, from_terminal = _next_signal()
            if not ended.is_set():
                with suppress(ProcessLookupError, PermissionError):
                    if not (from_terminal and os.getpgid(pid) == os.getpgrp()):
                        os.kill(pid, number)
            elif number == signal.SIGUSR1:
                return

    thread = threading.Thread(target=pass_on, name="guard402-signals", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        assert thread.ident
        signal.pthread_kill(thread.ident, signal.SIGUSR1)
        thread.join()
        _drop_pending()  # They were for the command, and must not cut off the gateway's calls.


def _drop_pending() -> None:
    for late in signal.sigpending() & _PASSED_ON:
        signal.sigwait({late})


def _next_signal() -> tuple[int, bool]:
    """Waits for a signal, and says whether a terminal sent it, and so to our whole group."""
    if not hasattr(signal, "sigwaitinfo"):  # macOS does not say who sent one.
        number = signal.sigwait(_PASSED_ON)
        return number, number in _FROM_A_TERMINAL and _has_terminal()
    sent = signal.sigwaitinfo(_PASSED_ON)
    by_the_kernel = sent.si_code > 0
    return sent.si_signo, sent.si_signo in _FROM_A_TERMINAL and by_the_kernel


def _stop_too(number: int) -> None:
    """A shell watches us, and takes its terminal back only once we stop.

    With no terminal we keep going, or whoever continues the command would leave it no gateway.
    """
    if _has_terminal():
        # Raised while it is still held, so that with the terminal's own copy it stops us only once.
        signal.raise_signal(number)
        held = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def _has_terminal() -> bool:
    return any(map(os.isatty, range(3)))
