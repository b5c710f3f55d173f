"""Real processes on one budget."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from decimal import Decimal

import pytest

from guard402 import Guard
from tests.shop import URL, Shop, option

pytestmark = pytest.mark.slow

# Says that it is ready, waits for a line, and then pays until it is refused.
RACER = """
import itertools, json, sys
from guard402 import EvmSigner, Guard, PaymentRefused, Policy
from tests.shop import URL, Shop, option
shop = Shop(option(7000))
guard = Guard([EvmSigner.from_key("42" * 32)], Policy(per_day=sys.argv[2]), store=sys.argv[1])
client = shop.client(guard)
input("ready\\n")
try:
    for n in itertools.count():
        client.get(f"{URL}?n={n}")
except PaymentRefused as refusal:
    print(json.dumps([refusal.code, list(shop.nonces)]))
"""


@pytest.fixture
def start(pytestconfig):
    def start(count, store, per_day):
        command = [sys.executable, "-c", RACER, store, per_day]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        racers = [
            stack.enter_context(subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes))
            for _ in range(count)
        ]
        for racer in racers:
            stack.callback(racer.kill)
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.write(b"go\n")
            racer.stdin.flush()
        return racers

    with ExitStack() as stack:
        yield start


def race(start, store):
    """$1.40 is exactly 200 payments."""
    results = [json.loads(racer.communicate()[0]) for racer in start(16, store, "1.40")]
    sent = [nonce for _, nonces in results for nonce in nonces]
    assert ({code for code, _ in results}, len(sent)) == ({"budget"}, 200)
    with Guard(store=store) as guard:
        assert {payment.nonce for payment in guard.payments()} == set(sent)
        assert guard.budgets()[0].spent == Decimal("1.40")


def test_sixteen_processes_spend_all_of_a_budget_on_sqlite(start, store):
    """Report 20. They also race to create the store."""
    race(start, store)


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_sixteen_processes_spend_all_of_a_budget_on_postgres(start, postgres, pooled):
    database = postgres.new_database()
    with postgres.bouncer(database) if pooled else nullcontext(postgres.url(database)) as url:
        race(start, url)


def test_a_stopped_process_holds_up_no_other_on_postgres(start, postgres, make_guard):
    store = postgres.url(postgres.new_database())
    guard, shop = make_guard(store=store, per_day=None), Shop(option(7000))
    client = shop.client(guard)
    client.get(URL)
    [racer] = start(1, store, "1000")
    for _ in range(60):
        made = len(guard.payments())
        while len(guard.payments()) == made:
            pass  # It is at work again, and is stopped at some other point of a payment.
        racer.send_signal(signal.SIGSTOP)
        # A payment that had to wait for it would be refused, since it stays stopped meanwhile.
        assert client.get(URL).text == "content"
        racer.send_signal(signal.SIGCONT)
    assert racer.poll() is None
