"""GUARD402_SEEDS is how many seeds to run, or a range like 500:900. GUARD402_SEED replays one."""

import os
import re
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from functools import cache
from itertools import count, islice
from pathlib import Path

import pytest

from guard402.store import open_store
from tests.simulator import caller
from tests.simulator.bound import BoundChain
from tests.simulator.breaks import BOUND_BREAKS, BREAKS, METERED_BREAKS, SOLANA_BREAKS, THEME_OF
from tests.simulator.evm import EvmChain
from tests.simulator.metered import AllowanceChain, MeteredChain
from tests.simulator.oracle import Violation
from tests.simulator.scheduler import EPOCH, Clock
from tests.simulator.solana import SolanaChain
from tests.simulator.world import FAULT_RATES, World

_USUAL_SEEDS = 300
# Read now, because each test's environment is cleared of these.
_SEEDS = range(*map(int, os.environ.get("GUARD402_SEEDS", str(_USUAL_SEEDS)).split(":")))
_ONE_SEED = os.environ.get("GUARD402_SEED")
_MAIN_PATHS = ("charge", "resend", "re-sign", "budget")
_PATHS = (
    *(*_MAIN_PATHS, "delivered", "takeover from another caller", "lapse"),
    *("in-flight", "already-delivered", "key-reused", "retry-mismatch"),
    *("approver asked", "price-rise", "signer-failed", "store-unavailable", "paid_not_delivered"),
    *("a 202", "purchase after a 202", "rebuy", "undelivered-cap", "cancelled at once"),
    *("reader cancelled", "content lost", "redirected in vain"),
    *("stale commit", "frozen", "rate-limit", "approve-above", "payee-change"),
)


@contextmanager
def sqlite_store(clock):
    # Every commit is synced, which costs nothing in memory.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(dir=memory) as folder,
        closing(open_store(Path(folder, "ledger.db"), clock)) as store,
    ):
        yield store


_RARER_CHAINS = (BoundChain, AllowanceChain, MeteredChain)


@pytest.fixture(
    params=[
        EvmChain,
        SolanaChain,
        *(pytest.param(c, marks=pytest.mark.slow) for c in _RARER_CHAINS),
    ],
    ids=["evm", "solana", "bound", "allowance", "metered"],
)
def chain_model(request):
    return request.param


@pytest.fixture
def world_of(chain_model):
    clock = Clock()
    with sqlite_store(clock) as store:
        yield lambda seed: World(seed, store, clock, chain_model())


def simulate(world):
    try:
        return world.simulate()
    except (Violation, Exception) as error:
        for at, event, details in world.trace:
            print(f"{at - EPOCH:10.2f}", event, *details)
        error.add_note(f"To replay: GUARD402_SEED={world.seed} pytest tests/simulator -k money")
        raise AssertionError(f"seed {world.seed}: {error}") from error


@pytest.mark.timeout(0)  # The number of seeds is the user's, and each has a bound on its steps.
def test_the_money_rules_hold_whatever_fails(world_of, chain_model):
    seeds = [int(_ONE_SEED)] if _ONE_SEED else _SEEDS
    reached = Counter()
    for seed in seeds:
        reached.update(simulate(world_of(seed)))
    print(f"{len(seeds)} seeds reached {dict(reached)}")
    if len(seeds) >= _USUAL_SEEDS:
        # More of the rarer models' calls are refused early, so the other two cover the rare faults.
        general = _MAIN_PATHS if chain_model in _RARER_CHAINS else (*_PATHS, *FAULT_RATES)
        expected = (*general, *chain_model.paths)
        assert [event for event in expected if not reached[event]] == []


@pytest.mark.timeout(0)
def test_the_money_rules_hold_on_postgres(postgres, chain_model):
    """A tenth of the seeds, since each step is several round trips."""
    clock = Clock()
    with closing(open_store(postgres.url(postgres.new_database()), clock)) as store:
        reached = Counter()
        for seed in [int(_ONE_SEED)] if _ONE_SEED else _SEEDS[::10]:
            reached.update(simulate(World(seed, store, clock, chain_model())))
    expected = _MAIN_PATHS[:2] if chain_model in _RARER_CHAINS else _MAIN_PATHS
    if not _ONE_SEED and len(_SEEDS) >= _USUAL_SEEDS:
        assert [path for path in expected if not reached[path]] == []


def test_a_seed_replays_the_same_events(world_of):
    def events():
        world = world_of(7)
        simulate(world)
        return [(at, event) for at, event, _ in world.trace]

    assert events() == events() != []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chain_model", "name"),
    [
        *((EvmChain, name) for name in BREAKS),
        *((SolanaChain, name) for name in SOLANA_BREAKS),
        *((BoundChain, name) for name in BOUND_BREAKS),
        *((MeteredChain, name) for name in METERED_BREAKS),
    ],
)
def test_a_broken_rule_is_caught(name, world_of, monkeypatch):
    apply, symptom = (BREAKS | SOLANA_BREAKS | BOUND_BREAKS | METERED_BREAKS)[name]
    apply(monkeypatch.setattr)
    # A break may change how requests are described, and those are cached.
    monkeypatch.setattr(caller, "request_for", cache(caller.request_for.__wrapped__))

    def shows_symptom(world):
        try:
            simulate(world)
        except AssertionError as failure:
            return re.match(f"seed {world.seed}: (?:{symptom})", str(failure))
        return False

    worlds = (w for w in map(world_of, count()) if w.theme.startswith(THEME_OF.get(name, "")))
    # Most show within tens of seeds. The bound leaves room for the rarest race.
    assert any(map(shows_symptom, islice(worlds, 1000)))
