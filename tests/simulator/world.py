"""One seed's world: its policy, its seller's terms, its RPC, and how often each fault strikes."""

from collections import Counter
from contextlib import closing, suppress
from decimal import Decimal
from functools import cache
from random import Random

from guard402.dialects.challenge import from_documents
from guard402.model.errors import StoreError
from guard402.policy.budgets import Scope
from guard402.policy.settings import Policy
from guard402.purchase import baselines
from guard402.purchase.context import CallContext
from guard402.purchase.ports import ChainOutcome, Ports
from tests import shop
from tests.simulator.caller import HOSTS, RUNS, Caller
from tests.simulator.oracle import Oracle, Violation
from tests.simulator.scheduler import Pause, Process, Scheduler

# Each seed turns some faults off and others up, since faults at even rates mask each other.
FAULT_RATES = {
    "crash": 0.015,
    "cancel": 0.015,
    "failed commit": 0.03,
    "unacknowledged commit": 0.03,
    "lost request": 0.15,
    "lost answer": 0.25,
    "broken body": 0.2,
    "seller error": 0.3,
    "late cashing": 0.5,
    "no cashing": 0.45,
    "lying receipt": 0.15,
    "no receipt": 0.45,
    "replay": 0.4,
    "slow seller": 0.1,
    "slow signer": 0.1,
    "slow call": 0.25,
    "failing signer": 0.05,
    "other credentials": 0.15,
    "other wallet": 0.04,
    "new price": 0.25,
    "new payee": 0.05,
    "new network": 0.05,
    "no approver": 0.1,
    "denial": 0.1,
    "lagging rpc": 0.3,
    "failing rpc": 0.15,
    "status during a retry": 0.4,
    "clock jump": 0.15,
}
CENT = 10_000
_PRICES = (CENT, 2 * CENT, 3 * CENT)
_DELAYS = (3, 15, 70, 320, 1000, 3700)
_SKEWS = (-4000, -400, -30, 0, 0, 30, 400, 1200)
_MOST_STEPS = 20_000
_TABLES = ("payments", "tallies", "runs", "baselines", "prices", "origin_payees", "quotes", "holds")


class World:
    """`store` reads `clock`, and is emptied first. `chain` is a fresh chain model."""

    def __init__(self, seed, store, clock, chain):
        self.seed, self.store, self.clock, self.chain = seed, store, clock, chain
        random = self.random = Random(seed)
        self._rates = {
            name: rate * random.choice((0, 1, 1, 2)) for name, rate in FAULT_RATES.items()
        }
        self._has_rpc = random.random() < 0.8
        self._terms = {"amount": random.choice(_PRICES), "payee": 0, "network": 0}
        self._timeout = random.choice((20, 60, 300))
        hour, day, host, self._run_cap = (random.choice((3, 5, 8, 99, 99)) * CENT for _ in range(4))
        self.policy = _policy(hour, day, host, random.choice((None, None, "0.015")))
        caps = {Scope("all", "", 3600, False): hour, Scope("all", "", 86_400, False): day}
        caps[Scope("host", HOSTS[0], 86_400, False)] = host
        caps[Scope("host", HOSTS[1], 86_400, False)] = host
        caps |= {Scope("run", run, 0, False): self._run_cap for run in RUNS}
        self.oracle = Oracle(clock, chain, store, caps)
        self.scheduler = Scheduler(clock)
        self.first_sender = {}  # by nonce
        self.reached, self.trace = Counter(), []

    def simulate(self):
        """Raises Violation. Otherwise returns how often each event came about."""
        self.clock.reset()
        self.store.write(self._prepare)
        scheduler, start = self.scheduler, 0
        for _ in range(self.random.randint(2, 7)):
            start += self.random.choice((0, 0, 0, 0, 1, 30, 400, 3500, 86_000))
            scheduler.start(Caller(self).live(), start)
            scheduler.start(self.operate(), start + self.random.choice(_DELAYS))
        with closing(scheduler.steps(self.chain.advance)) as steps:
            for count, _ in enumerate(steps):
                if count > _MOST_STEPS:
                    raise Violation("the flow never ends")
                self.oracle.check()
        self.reached.update(lapse=self.oracle.lapses, charge=len(self.chain.charges))
        return self.reached

    def _prepare(self, ledger):
        for table in _TABLES:
            ledger.execute(f"DELETE FROM {table}", ())
        for run in RUNS:
            ledger.controls.set_run_budget(run, self._run_cap)

    def note(self, event, *details):
        self.reached[event] += 1
        self.trace.append((self.clock.true, event, details))

    def happens(self, fault):
        happens = self.random.random() < self._rates[fault]
        if happens:
            self.note(fault)
        return happens

    def pause(self, slowness=None):
        slow = slowness and self.happens(slowness)
        return Pause(self.random.random() * (self.random.choice(_DELAYS) if slow else 0.2))

    def challenge(self):
        if self.happens("new price"):
            self._terms["amount"] = self.random.choice(_PRICES)
        for term in ("payee", "network"):
            self._terms[term] ^= self.happens(f"new {term}")
        return _challenge(type(self.chain), **self._terms, timeout=self._timeout)

    def approve(self, decision):
        self.note("approver asked")
        return not self.happens("denial")

    def covers(self, network):
        return self._has_rpc

    def outcome(self, purchase):
        if self.happens("failing rpc"):
            return ChainOutcome("unknown")
        lag = self.random.choice(_DELAYS) if self.happens("lagging rpc") else 0
        return self.chain.outcome(purchase, self.clock.true - lag)

    async def operate(self):
        """A person at the shell, who sets the clock and runs `status` and `approve`."""
        if self.happens("clock jump"):
            self.clock.skew = self.random.choice(_SKEWS)
            self.oracle.clock_jumped()
        process = Process(self)
        buyer = Ports(
            self.policy, process, self.chain.schemes, {}, self, None, None, print, None, 0, 0
        )
        desk = CallContext(buyer, process, "")
        with suppress(StoreError):
            for purchase in await desk.write(_approve_holds_and_list_unconfirmed):
                await desk.ask_chain(purchase)


def _approve_holds_and_list_unconfirmed(ledger):
    for hold in ledger.holds.waiting():
        baselines.approve(ledger, hold, for_later=True)
    return ledger.payments.where("confirmed = 0 ORDER BY seq DESC")


@cache
def _policy(hour, day, host, approve_above):
    hour, day, host = (Decimal(micros) / 10**6 for micros in (hour, day, host))
    return Policy(per_hour=hour, per_day=day, per_host=host, approve_above=approve_above)


@cache
def _challenge(chain_model, **terms):
    return from_documents(shop.challenge(chain_model.option(**terms)), None)
