"""The record of alerts, and their sinks."""

import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from unittest.mock import patch

from guard402 import Alert, AlertSinks
from guard402.alerts import outbox
from guard402.alerts.dispatch import Dispatcher
from guard402.model import limits
from guard402.store import open_store
from guard402.store.alerts import Alerts
from tests.alerts.receivers import until
from tests.limits.trial import ceiling, deadline
from tests.shop import option


def store_of(site, now=None):
    clock = None if now is None else lambda: now
    return site.enter_context(closing(open_store(site.folder / "ledger.sqlite3", clock)))


def record(site, message, at=None, hold_id=None):
    alert = Alert("code", "endpoint", message, hold_id=hold_id)
    store_of(site, at).write(lambda ledger: Alerts(ledger.transaction).record(alert, message, "x"))


def stored(site):
    return store_of(site).read(lambda ledger: Alerts(ledger.transaction).latest(10**6))


def rows(site):
    """The alerts that take up room, whether or not they would be listed."""
    with closing(sqlite3.connect(site.folder / "ledger.sqlite3")) as database:
        [(alerts, deliveries)] = database.execute(
            "SELECT (SELECT COUNT(*) FROM alerts), (SELECT COUNT(*) FROM alert_deliveries)"
        )
    assert alerts == deliveries
    return alerts


@ceiling("QUEUED_ALERTS", lowered=30)
def queue(site, count):
    """At the dispatcher, since raising so many different alerts takes as many refusals."""
    busy, write = threading.Event(), outbox.write
    with patch.object(outbox, "write", lambda *a: (busy.set(), site.over.wait(), write(*a))):
        dispatch = Dispatcher(None, AlertSinks(log=False), store_of(site))
        for number in range(count + 1):
            dispatch(Alert("code", "endpoint", f"number {number} of"))
            busy.wait()
        site.over.set()
        until(lambda: any(f"number {count} of" in a.message.text for a in stored(site)))
    dispatch.close()
    return "number 1 of" in stored(site)[1].message.text


@ceiling("STORED_ALERTS", lowered=10)
def kept(site, count):
    for number in range(count):
        record(site, str(number))
    assert rows(site) == min(count, 10)
    return stored(site)[0].message.text.startswith("endpoint: 0 ")


@ceiling("STORED_ALERT_SECONDS")
def aged(site, seconds):
    record(site, "old", at=1.0)
    record(site, "new", at=seconds + 0.5)
    return rows(site) == 2


@ceiling("ALERT_QUIET_SECONDS")
def silence(site, seconds):
    for at in (1.0, seconds + 0.5):
        record(site, "same", at)
    return rows(site) == 1


@ceiling("ALERT_REMINDER_SECONDS")
def reminder(site, seconds):
    for at in (1.0, seconds + 0.5):
        record(site, "same", at, hold_id="d_1")
    return rows(site) == 1


def alerting(site, webhook):
    guard = site.guard(alerts=AlertSinks(webhook=webhook, log=False))
    site.shop.sell(option(5_000_000))
    site.shop.refusal(guard)
    return guard


def first_outcome(site):
    def tried():
        return [d for a in stored(site) for d in a.deliveries if d.tries and not d.lease]

    return until(tried)[0]


@deadline("ALERT_STORE_SECONDS")
def locked_store(site, hangs):
    hook = site.slow(False)
    record(site, "earlier")
    with closing(sqlite3.connect(site.folder / "ledger.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE" if hangs else "SELECT 1")
        dispatch = Dispatcher(None, AlertSinks(webhook=hook, log=False), store_of(site))
        dispatch(Alert("code", "endpoint", "later"))
        until(lambda: site.stall.requests)
    dispatch.close()
    return len(stored(site)) == 2


@deadline("WEBHOOK_SECONDS")
def slow_webhook(site, hangs):
    alerting(site, site.slow(hangs))
    return first_outcome(site).problem != "it gave no answer"


@ceiling("WEBHOOK_PAUSE_SECONDS", step=60)
def retry_after(site, seconds):
    alerting(site, site.route((429, {"retry-after": seconds}, b"")))
    delivery = first_outcome(site)
    return delivery.not_before - delivery.tried_at > seconds - 1


@deadline("ALERT_CLOSE_SECONDS")
def closing_guard(site, hangs):
    answered = []
    hook = site.route(lambda _: site.hang(hangs) or answered.append(1) or (200, {}, b""))
    with patch.object(limits, "WEBHOOK_SECONDS", 600):
        alerting(site, hook).close()
    in_time = bool(answered)
    site.over.set()
    assert first_outcome(site).state == "sent"
    return in_time


ENDING = """
import sys, httpx
from guard402 import AlertSinks, Guard
from guard402.model import limits
limits.ALERT_EXIT_SECONDS, limits.WEBHOOK_SECONDS = float(sys.argv[1]), 600
guard = Guard(alerts=AlertSinks(webhook=sys.argv[2]), on_error="respond")
guard.wrap(httpx.Client()).get(sys.argv[3])
"""


@deadline("ALERT_EXIT_SECONDS")
def ending(site, hangs):
    arguments = str(limits.ALERT_EXIT_SECONDS), site.slow(hangs), site.stall.sell("/data")
    ended = subprocess.run([sys.executable, "-c", ENDING, *arguments], capture_output=True)
    assert ended.returncode == 0 and (hangs or len(site.stall.requests) == 2)
    return b"stopped waiting" not in ended.stderr
