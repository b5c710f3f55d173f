"""The process: its streams, Ctrl-C and a closed pipe.

Everything slow to import loads inside `run`, where Ctrl-C is caught.
"""

import io
import os
import signal
import sys
import warnings

_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE
_RESEND_SECONDS = 0.001


def main() -> None:
    code = _INTERRUPTED
    try:
        _prepare_streams()
        warnings.formatwarning = lambda message, *_, **__: f"guard402: {message}\n"
        sys.unraisablehook = _keep_interrupt
        code = run(sys.argv[1:])
    finally:
        # Python may still wait for an alert sink. To cut that short changes no outcome.
        signal.signal(signal.SIGINT, lambda *_: os._exit(code))
    sys.exit(code)


def run(arguments: list[str]) -> int:
    try:
        from guard402_cli.app import dispatch

        return dispatch(arguments)
    except BrokenPipeError:
        from guard402_cli.output import discard

        discard(sys.stdout)
        return _CLOSED_PIPE
    except BaseException as error:
        if _is_interrupt(error):
            return _INTERRUPTED
        raise


def _is_interrupt(error: BaseException | None) -> bool:
    """In the middle of an import, Ctrl-C can come out wrapped in another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


def _keep_interrupt(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a finalizer, and the command would go on to pay."""
    if dropped.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(dropped)
        return
    from _thread import interrupt_main
    from threading import Timer

    Timer(_RESEND_SECONDS, interrupt_main).start()


def _prepare_streams() -> None:
    # In this order, each that was closed gets its own number back, before the ledger can take it.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
