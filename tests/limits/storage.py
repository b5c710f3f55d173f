"""What the store waits for, and what it keeps. The counts are lowered, as each row is a commit."""

import math
import socket
import sqlite3
import threading
from contextlib import closing
from unittest.mock import patch

from guard402 import check
from guard402.model import limits
from guard402.store.postgres import link
from tests.limits.trial import ceiling, deadline, either, taken
from tests.shop import URL, option

FEW = 5


def database(site):
    return site.enter_context(closing(sqlite3.connect(site.folder / "ledger.sqlite3")))


def keeps_all(site, table, count):
    [kept] = database(site).execute(f"SELECT COUNT(*) FROM {table}").fetchone()
    assert kept == min(count, FEW)
    return kept == count


def held(site, table, count):
    guard = site.guard({"approve_above": 0})
    for number in range(count):
        site.shop.sell(option(1000 - number))
        site.shop.refusal(guard, f"{URL}?n={number}")
    return keeps_all(site, table, count)


@ceiling("QUOTES_PER_ENDPOINT", lowered=FEW)
def quotes(site, count):
    return held(site, "quotes", count)


@ceiling("PRICES_PER_ENDPOINT", lowered=FEW)
def prices(site, count):
    return held(site, "prices", count)


@ceiling("HOLDS_PER_ENDPOINT", lowered=FEW)
def holds(site, count):
    return held(site, "holds", count)


@ceiling("OBSERVATIONS_PER_ENDPOINT", lowered=FEW)
def observations(site, count):
    for _ in range(count):
        check(site.stall.url, allow_private=True)
    return keeps_all(site, "observations", count)


@deadline("STORE_WAIT_SECONDS")
def locked(site, hangs):
    guard = site.guard()
    guard.unfreeze()
    if hangs:
        database(site).execute("BEGIN IMMEDIATE")
    return taken(lambda: site.shop.client(guard).get(URL), "write lock")


@deadline("STORE_CONNECT_SECONDS")
def silent_server(site, hangs):
    """The prompt server hangs up at once, which is no timeout. libpq waits 2 s at the least."""
    server = site.enter_context(socket.create_server(("127.0.0.1", 0)))
    if not hangs:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
    settings = "sslmode=disable&gssencmode=disable"
    guard = site.guard(store=f"postgresql://u@127.0.0.1:{server.getsockname()[1]}/db?{settings}")
    with patch.dict(link._DEFAULTS, connect_timeout=math.ceil(limits.STORE_CONNECT_SECONDS)):
        return either(str(site.shop.refusal(guard)), "closed", "timeout")
