import signal

pytest_plugins = [
    "tests.tiers",
    "tests.rig.fixtures",
    "tests.fixtures",
    "tests.gateway.fixtures",
    "tests.reports.mixed_ledger",
]


def pytest_configure():
    """Under nohup or `&` these are ignored, and so would be by the commands that tests signal."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            # A handler, unlike SIG_IGN, does not pass to a program that we start.
            signal.signal(
                number, signal.default_int_handler if number == signal.SIGINT else _ignore
            )


def _ignore(*_):
    pass
