"""Buyers in processes of their own, a seller that keeps every nonce, and faults for both.

Each buyer has a few lanes. A lane buys numbered items in turn, and repeats a request until it has
the content. It writes each step to its buyer's journal, from which a killed buyer's successor
carries on. So every item is one purchase, and a second nonce for it is a second charge.
"""

import asyncio
import base64
import json
import multiprocessing
import os
import random
import secrets
import signal
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import httpx

from guard402 import AlertSinks, EvmSigner, Guard, PaymentRefused, Policy
from guard402.testing.serving import on_loopback
from tests.shop import Shop, receipt

BUYERS, LANES = 2, 3
KINDS = ("whole", "stream", "events")  # Only `events` ends with a closing event.
LOSSES = ("dropped", "502", "cut")
GRACE_SECONDS = 60  # for a buyer to finish its last items

# A fork of a process that has the imports starts at once, so more kills fit in a second.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


class Sighting(NamedTuple):
    nonce: str
    call: str  # the id of the buyer's call that sent it
    fate: str  # "served", or one of LOSSES


class Seller(Shop):
    """Serves a payment however often it comes, so that a lane can always finish."""

    def __init__(self):
        super().__init__()
        self.sightings, self.loses = defaultdict(list), True
        self._rng = random.Random()

    def __call__(self, request):
        if (header := request.headers.get("payment-signature")) is None:
            return self.ask(request)
        nonce = json.loads(base64.b64decode(header))["payload"]["authorization"]["nonce"]
        item = request.url.params["item"]
        fate = self._rng.choice(LOSSES) if self.loses and self._rng.random() < 0.25 else "served"
        self.sightings[item].append(Sighting(nonce, request.headers["x-call"], fate))
        time.sleep(self._rng.uniform(0, 0.02))
        if fate == "dropped":
            return None
        if fate == "502":
            return httpx.Response(502)
        headers = receipt() | {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=_events(_kind(item), fate))


def _kind(item):
    return KINDS[int(item.rpartition("-")[2]) % len(KINDS)]


def _events(kind, fate):
    for _ in range(3):
        yield b"data: token\n\n"
        time.sleep(0.003)
    if fate == "cut":
        raise ConnectionResetError
    if kind == "events":
        yield b"data: [DONE]\n\n"


@dataclass(frozen=True)
class Orders:
    """What one buyer is to do."""

    name: str
    folder: Path
    url: str
    key: str
    store: str
    ends_at: float
    guard_arguments: dict
    dies_on_delivery: bool = False

    @property
    def journal(self):
        return self.folder / f"{self.name}.journal"

    @property
    def is_time_to_finish(self):
        return (self.folder / "finish").exists() or time.time() > self.ends_at


class Entry(NamedTuple):
    pid: str
    item: str
    call: str
    step: str


def entries_of(orders):
    text = orders.journal.read_text() if orders.journal.exists() else ""
    return [Entry(*line.split()) for line in text.splitlines()]


class Buyer:
    def __init__(self, orders):
        self._orders, self._rng = orders, random.Random()
        self._done = {entry.item for entry in entries_of(orders) if entry.step == "content"}
        self._cancelled = set()
        self._journal = os.open(orders.journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def _note(self, item, call, step):
        os.write(self._journal, f"{os.getpid()} {item} {call} {step}\n".encode())
        if step == "content":
            self._done.add(item)

    async def run(self):
        orders = self._orders
        with Guard(
            [EvmSigner.from_key(orders.key)],
            Policy(per_day=None),
            store=orders.store,
            alerts=AlertSinks(log=False),
            on_payment=self._die_if_delivered if orders.dies_on_delivery else None,
            **orders.guard_arguments,
        ) as guard:
            async with guard.wrap(httpx.AsyncClient(verify=False, timeout=30)) as client:
                await asyncio.gather(*(self._lane(client, lane) for lane in range(LANES)))

    async def _die_if_delivered(self, payment):
        item = httpx.URL(payment.url).params["item"]
        if payment.delivered and item not in self._done:
            os.kill(os.getpid(), signal.SIGKILL)

    async def _lane(self, client, lane):
        for number in range(10**9):
            item = f"{self._orders.name}-{lane}-{number}"
            if item in self._done:
                continue
            while item not in self._done:
                await self._call_and_maybe_cancel(client, item)
            if self._orders.is_time_to_finish:
                return

    async def _call_and_maybe_cancel(self, client, item):
        call, reading = secrets.token_hex(6), asyncio.Event()
        task = asyncio.create_task(self._call(client, item, call, reading))
        task.add_done_callback(lambda _: reading.set())
        plan = self._rng.choice(["leave", "leave", "at any time", "mid-stream"])
        if plan == "mid-stream":
            await reading.wait()
        if plan != "leave":
            await asyncio.wait(
                [task], timeout=self._rng.uniform(0, 0.01 if reading.is_set() else 0.2)
            )
            if task.cancel():
                self._note(item, call, "cancel-mid-stream" if reading.is_set() else "cancel")
                self._cancelled.add(task)
                task.add_done_callback(self._cancelled.discard)
                return  # The retry does not wait for the cancelled task to end.
        await task

    async def _call(self, client, item, call, reading):
        self._note(item, call, "begin")
        # Each retry is respelt, as one that a program builds anew may be.
        fields = self._rng.sample([("jsonrpc", "2.0"), ("id", call), ("method", "buy")], 3)
        request = {"params": {"item": item}, "json": dict(fields), "headers": {"x-call": call}}
        try:
            if await self._fetch(client, item, request, reading):
                self._note(item, call, "content")
            else:
                self._note(item, call, "lost")
        except httpx.TransportError:
            self._note(item, call, "lost")
        except asyncio.CancelledError:
            self._note(item, call, "cancelled")
            raise
        except PaymentRefused as refusal:
            self._note(item, call, refusal.code)
            if refusal.code != "store-unavailable":
                raise
            await asyncio.sleep(0.05)

    async def _fetch(self, client, item, request, reading):
        if _kind(item) == "whole":
            return (await client.post(self._orders.url, **request)).is_success
        async with client.stream("POST", self._orders.url, **request) as response:
            async for line in response.aiter_lines():
                if line == "data: [DONE]":
                    self._note(item, request["headers"]["x-call"], "content")
                reading.set()
                await asyncio.sleep(0.001)
        return response.is_success


def buy(orders):
    signal.alarm(int(orders.ends_at - time.time()) + GRACE_SECONDS)  # It ends even if orphaned.
    asyncio.run(Buyer(orders).run())


@dataclass
class Result:
    struck: Counter = field(default_factory=Counter)
    purchases: int = 0
    in_the_gap: list = field(default_factory=list)  # items bought again after such a kill
    charged_twice: dict = field(default_factory=dict)  # every other item with a second nonce


class Soak:
    """`postgres` is the server to crash, if `store` is on one."""

    def __init__(self, folder, store, postgres=None, **guard_arguments):
        self._folder, self._store, self._postgres = folder, store, postgres
        self._guard_arguments, self._rng = guard_arguments, random.Random()
        self._seller, self._running, self._killed = Seller(), {}, set()
        self._result = Result()

    def run(self, seconds, *, until=lambda struck: True, aims_at_the_gap=False):
        """Strikes for `seconds`, and on until `until(struck)`, though for a minute more at most."""
        earliest, latest = time.time() + seconds, time.time() + seconds + 60
        with on_loopback(self._seller) as url:
            common = self._folder, url, secrets.token_hex(32), self._store, latest
            self._orders = [Orders(f"b{n}", *common, self._guard_arguments) for n in range(BUYERS)]
            try:
                for orders in self._orders:
                    self._start(replace(orders, dies_on_delivery=aims_at_the_gap))
                if aims_at_the_gap:
                    self._replace_each_as_it_dies()
                while time.time() < earliest or not (time.time() > latest or until(self._struck())):
                    self._strike()
                self._finish()
            finally:
                for process in self._running.values():
                    process.kill()
                    process.join()
        return self._judge()

    def _start(self, orders):
        self._running[orders.name] = _processes.Process(target=buy, args=[orders], daemon=True)
        self._running[orders.name].start()

    def _replace(self, orders):
        process = self._running[orders.name]
        process.join(GRACE_SECONDS)
        assert process.exitcode == -signal.SIGKILL, f"a buyer ended with {process.exitcode}"
        self._killed.add(str(process.pid))
        self._start(orders)

    def _replace_each_as_it_dies(self):
        for orders in self._orders:
            self._replace(orders)

    def _strike(self):
        time.sleep(self._rng.uniform(0.1, 0.7))
        if self._postgres and self._rng.random() < 0.15:
            self._postgres.crash()
            self._postgres.start()
            self._result.struck["database crashes"] += 1
            return
        orders = self._rng.choice(self._orders)
        self._running[orders.name].kill()
        self._replace(orders)

    def _finish(self):
        (self._folder / "finish").touch()
        self._seller.loses = False
        for process in self._running.values():
            process.join(GRACE_SECONDS)
            assert process.exitcode == 0, f"a buyer ended with {process.exitcode}"

    def _entries(self):
        return [entry for orders in self._orders for entry in entries_of(orders)]

    def _cut_off(self, entries):
        """The calls that had neither returned nor raised when their process was killed."""
        ended = {e.call for e in entries if e.step not in ("begin", "cancel", "cancel-mid-stream")}
        return {entry.call for entry in entries if entry.pid in self._killed} - ended

    def _struck(self):
        entries = self._entries()
        sightings = [seen for of_item in list(self._seller.sightings.values()) for seen in of_item]
        paying, steps = {seen.call for seen in sightings}, Counter(e.step for e in entries)
        cancelled = {entry.call for entry in entries if entry.step == "cancelled"}
        mid_stream = {entry.call for entry in entries if entry.step == "cancel-mid-stream"}
        counts = {
            "kills": len(self._killed),
            "paid calls killed": len(self._cut_off(entries) & paying),
            "paid calls cancelled": len(cancelled & paying),
            "cancelled mid-stream": len(cancelled & mid_stream),
            "refused for the store": steps["store-unavailable"],
        }
        losses = Counter(f"answers {seen.fate}" for seen in sightings if seen.fate != "served")
        return self._result.struck + Counter(counts) + losses

    def _judge(self):
        with Guard(store=self._store) as guard:
            ledger = {payment.nonce: payment for payment in guard.payments()}
        entries, result = self._entries(), replace(self._result, struck=self._struck())
        cut_off, process_of = self._cut_off(entries), {entry.call: entry.pid for entry in entries}
        for item, sightings in self._seller.sightings.items():
            nonces = list(dict.fromkeys(seen.nonce for seen in sightings))
            assert set(nonces) <= ledger.keys(), f"a payment for {item} is off the record"
            result.purchases += 1
            for old, new in pairwise(nonces):
                # The gap: the whole answer went to a call, the store has it as delivered, the call
                # was killed before it ended, and it was a later process that paid again.
                last = [seen for seen in sightings if seen.nonce == old][-1]
                again = next(seen for seen in sightings if seen.nonce == new)
                was_recorded = last.fate == "served" and ledger[old].delivered
                by_successor = process_of[again.call] != process_of[last.call]
                if was_recorded and last.call in cut_off and by_successor:
                    result.in_the_gap.append(item)
                else:
                    steps = [entry for entry in entries if entry.item == item]
                    result.charged_twice[item] = [*sightings, *steps, ledger[old]]
        return result
