"""Real processes that race, fork and die."""

import subprocess
import sys
import threading
from contextlib import ExitStack

from guard402 import AlertSinks
from guard402.alerts.review import list_alerts
from tests.alerts.receivers import until
from tests.fixtures import on_both_stores

SET_UP = """
import multiprocessing, sys, time
from guard402 import Alert, AlertSinks
from guard402.alerts.dispatch import Dispatcher
from guard402.model import limits
from guard402.store import open_store
limits.ALERT_STORE_SECONDS = limits.ALERT_EXIT_SECONDS = limits.WEBHOOK_SECONDS = 40
dispatch = Dispatcher(None, AlertSinks(webhook=sys.argv[1], log=False), open_store(sys.argv[2]))
def alert(message):
    dispatch(Alert("code", "endpoint", message))
"""


def start(script, hook, store):
    command = [sys.executable, "-c", SET_UP + script, hook.url, store]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@on_both_stores
def test_eight_processes_that_race_send_each_alert_once_in_order(hook, store):
    script = "print(flush=True); sys.stdin.read(); [alert(letter) for letter in 'abcde']"
    with ExitStack() as stack:
        racers = [stack.enter_context(start(script, hook, store)) for _ in range(8)]
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.close()
    assert [racer.returncode for racer in racers] == [0] * 8
    assert hook.messages == list("abcde")
    assert [alert.times for alert in list_alerts(store, AlertSinks(), 9)] == [8] * 5


@on_both_stores
def test_a_sender_that_is_killed_loses_nothing(hook, store, make_guard):
    release = threading.Event()
    hook.answer = lambda _: release.wait(40) and 503
    with start("alert('one'); alert('two'); sys.stdin.read()", hook, store) as sender:
        until(lambda: hook.tried and len(list_alerts(store, AlertSinks(), 9)) == 2)
        make_guard(alerts=AlertSinks(webhook=hook.url)).close()
        assert len(hook.tried) == 1  # While the sender lives, the alert is its own.
        sender.kill()
    hook.answer = 200
    make_guard(alerts=AlertSinks(webhook=hook.url))
    until(lambda: len(hook.taken) == 2)
    release.set()
    assert hook.messages == ["one", "two"]


FORKING = """
alert("before")
time.sleep(0.005)  # so that the fork comes while the sink's thread is setting up
child = multiprocessing.get_context("fork").Process(target=alert, args=["child"])
child.start()
child.join()
alert("after")
"""


@on_both_stores
def test_a_short_process_and_its_forked_child_deliver_each_alert_once(hook, store):
    with start(FORKING, hook, store) as process:
        pass
    assert (process.returncode, sorted(hook.messages)) == (0, ["after", "before", "child"])
