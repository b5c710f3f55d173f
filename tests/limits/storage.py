"""What the store waits for, and what it keeps. The counts are lowered, as each row is a commit."""

import math
import socket
import sqlite3
import threading
from contextlib import closing
from unittest.mock import patch

from guard402 import check
from guard402.model import limits
from guard402.store import open_store
from guard402.store.postgres import link
from guard402.testing.serving import on_loopback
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


def refused_at_hosts(site, count):
    guard = site.guard(
        {"per_payment": 0}, store=open_store(site.folder / "ledger.sqlite3", lambda: 1e9)
    )
    for number in range(count):
        site.shop.refusal(guard, f"https://shop{number}.test/data")
    named = "SELECT COUNT(*) FROM refusals WHERE host LIKE 'shop%'"
    assert database(site).execute(named).fetchone() == (min(count, FEW),)
    return count <= FEW


refusals_a_quarter = ceiling("REFUSAL_ROWS_A_QUARTER", lowered=FEW)(refused_at_hosts)
refusals_a_reason = ceiling("REFUSAL_ROWS_A_REASON", lowered=FEW)(refused_at_hosts)


@ceiling("OBSERVATIONS_PER_ENDPOINT", lowered=FEW)
def observations(site, count):
    for _ in range(count):
        check(site.stall.url, allow_private=True)
    return keeps_all(site, "observations", count)


@ceiling("PROBE_EVIDENCE_SECONDS", step=60)
def probe_evidence(site, age):
    """The store's clock stands still, so that the probe is exactly that old."""
    now = [1_800_000_000]
    store = open_store(site.folder / "ledger.sqlite3", lambda: now[0])
    with on_loopback(site.shop) as url:
        check(url, allow_private=True, store=store)
    now[0] += age
    site.shop.sell(option(90_000))
    client = site.shop.client(site.guard(store=store))
    return not taken(lambda: client.get(url), "a probe saw")


@ceiling("FAMILY_SEGMENTS")
def family_segments(site, count):
    client, rest = site.shop.client(site.guard()), "/part" * (count - 1)
    for name in "abcdefghij":
        client.get(f"https://shop.test/{name}{rest}")
    site.shop.sell(option(90_000))
    return not taken(lambda: client.get(f"https://shop.test/k{rest}"), "other paths like")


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
