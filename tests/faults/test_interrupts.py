"""Ctrl-C at any moment of a paid call."""

import gc
import linecache
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

import guard402
import guard402_cli
from guard402.model import limits
from tests.cli.processes import COMMAND
from tests.shop import URL, receipt

SOURCE = tuple(str(Path(package.__file__).parent) for package in (guard402, guard402_cli))
SEED = 402
EVERY_LINE = "EVERY_LINE" in os.environ  # for a slow, complete sweep

pytestmark = pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning",  # an interrupt inside a finalizer
    "ignore:coroutine .* was never awaited",
)


def interrupted(call, at=None):
    """Raises KeyboardInterrupt at the `at`th line of our source. Gives the lines and the result."""
    lines = []

    def trace(frame, event, _):
        file = frame.f_code.co_filename
        if not file.startswith(SOURCE):
            return None
        # A tracer stops at `try`, and just before __exit__, where no signal is handled.
        if event == "line" and not linecache.getline(file, frame.f_lineno).lstrip().startswith(
            ("with ", "try:")
        ):
            lines.append(f"{file}:{frame.f_lineno}")
            if len(lines) == at:
                raise KeyboardInterrupt
        return trace

    result, previous = None, sys.gettrace()
    with suppress(KeyboardInterrupt):
        sys.settrace(trace)
        try:
            result = call()
        finally:
            sys.settrace(previous)
    return lines, result


def moments(lines, count):
    """Every Nth, from a seeded start."""
    step = 1 if EVERY_LINE else max(1, len(lines) // count)
    return range(random.Random(SEED).randrange(step) + 1, len(lines), step)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_SECONDS", 0.5)
    gc.freeze()  # so that each collection below is quick
    yield
    gc.unfreeze()


def test_a_guard_that_is_interrupted_at_any_line_keeps_its_record_and_goes_on(make_guard, shop):
    guard = make_guard(per_day=None)
    client, outcomes = shop.client(guard), set()

    def buy(path):
        shop.answers = [httpx.Response(200, headers=receipt(), content=iter([b"con", b"tent"]))]
        return client.get(f"{URL}/{path}")

    for path in "abcd":
        lines, _ = interrupted(lambda path=path: buy(path))
    with ThreadPoolExecutor(1) as another_thread:
        for at in moments(lines, 200):
            shop.headers.clear()
            where, _ = interrupted(lambda at=at: buy(at), at)
            gc.collect()  # A lease lasts as long as the traceback that holds it.

            [latest] = another_thread.submit(guard.payments, limit=1).result()
            assert shop.nonces <= {latest.nonce}, where[-1]
            outcome = "unsent" if not shop.nonces else "delivered" if latest.delivered else "sent"
            outcomes.add(outcome)
            if outcome != "delivered":
                assert (buy(at).text, len(shop.nonces)) == ("content", 1), where[-1]
    assert outcomes >= {"unsent", "sent"}


def test_pay_that_is_interrupted_at_any_line_says_what_it_sent(cli, sandbox, on_record):
    codes = set()
    for path in "abcd":
        lines, _ = interrupted(lambda path=path: cli("pay", f"{sandbox.url}/{path}"))
    # Before the payment is committed nothing is at stake, and the sweep above has been there.
    sent = next(at for at, line in enumerate(lines) if "attempt.py" in line)
    for at in [sent // 2, *(sent + at for at in moments(lines[sent:], 25))]:
        url, before = f"{sandbox.url}/{at}", len(sandbox.charges)
        where, outcome = interrupted(lambda url=url: cli("pay", url), at)
        gc.collect()
        if outcome is None:  # before `run` had begun
            continue
        codes.add(outcome.code)
        has_content = '"paid":true' in outcome.out
        if len(sandbox.charges) > before and not has_content:
            assert outcome.code == 4 and "charged once at most" in outcome.err, where[-1]
        if not has_content:
            cli("pay", url)
        assert len(sandbox.charges) == before + 1, where[-1]
    on_record()
    assert {4, 130} <= codes <= {0, 4, 130}


def start(command):
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


# Sends a real SIGINT as a module begins to load, directly or from inside a finalizer.
DURING_IMPORT = """
import signal, sys, time

class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def interrupt(event, details):
    if event == "import" and details[0] == module:
        Finalizer() if how == "finalizer" else signal.raise_signal(signal.SIGINT)
        time.sleep(0.2)

module, how = sys.argv.pop(1), sys.argv.pop(1)
sys.addaudithook(interrupt)
from guard402_cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("module", "how"),
    [("typer", "directly"), ("httpx", "directly"), ("sqlite3", "directly"), ("httpx", "finalizer")],
)
def test_sigint_during_start_up_is_quiet_and_pays_nothing(sandbox, module, how):
    process = start([sys.executable, "-c", DURING_IMPORT, module, how, "pay", sandbox.url])
    _, said = process.communicate()
    assert (process.returncode, said, sandbox.payments_received) == (130, "", 0)


def test_sigint_while_the_seller_settles_exits_4_and_a_retry_charges_once(cli, sandbox, on_record):
    def content(request):
        process.send_signal(signal.SIGINT)
        while process.poll() is None:
            time.sleep(0.01)
        return httpx.Response(200)

    sandbox._content = content
    process = start([*COMMAND, "pay", sandbox.url])
    _, said = process.communicate()
    assert (process.returncode, "Traceback" in said, "once at most" in said) == (4, False, True)
    cli("pay", sandbox.url)
    assert on_record() == 1
