"""Fixtures for every test: a private home, throw-away keys, guards, and all four clients."""

import json
import os
import secrets
import time
from typing import NamedTuple

import pytest
from hypothesis import settings

from guard402 import EvmSigner, Guard, Policy
from guard402.store import open_store
from guard402_cli import main
from tests.callers import KINDS, Caller
from tests.shop import Shop

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may see the developer's own config, keys, ledger or proxy."""
    for name in list(os.environ):
        if name.startswith("GUARD402_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GUARD402_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def cli(capfd):
    """cli("pay", url): runs the command in this process, and gives .code, .out, .err, .json."""

    def run(*arguments):
        capfd.readouterr()
        code = main.run(list(map(str, arguments)))
        return Outcome(code, *capfd.readouterr())

    return run


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def alerts():
    return []


class Clock:
    """The real time, plus however far a test has moved it."""

    offset = 0

    def advance(self, seconds):
        self.offset += seconds

    def __call__(self):
        return time.time() + self.offset


@pytest.fixture
def clock():
    """Moves the store's clock of the guards from `make_guard`."""
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    from tests.rig.postgres import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def _reused_database(postgres):
    return postgres.new_database()


@pytest.fixture
def store(request, home):
    """Where `make_guard` keeps its ledger. Mark a test `on_both_stores` for PostgreSQL too."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return str(home / "ledger.sqlite3")
    postgres, database = map(request.getfixturevalue, ["postgres", "_reused_database"])
    postgres.query("DROP SCHEMA IF EXISTS guard402 CASCADE", database)
    return postgres.url(database)


on_both_stores = pytest.mark.parametrize("store", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def make_guard(alerts, clock, store):
    """make_guard(key=, **settings): Policy's settings and Guard's arguments, mixed."""
    guards, own_key = [], secrets.token_hex(32)

    def make(key=own_key, **arguments):
        policy = {k: arguments.pop(k) for k in list(arguments) if k in Policy.model_fields}
        defaults = {"policy": Policy(**policy), "on_alert": alerts.append, "store": store}
        if "signers" not in arguments:
            defaults["signers"] = [EvmSigner.from_key(key)]
        arguments = defaults | arguments
        guards.append(Guard(**arguments | {"store": open_store(arguments["store"], clock)}))
        return guards[-1]

    yield make
    for guard in guards:
        guard.close()


@pytest.fixture
def guard(make_guard):
    return make_guard()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=KINDS)
def connect(request):
    """connect(guard, handler=None, **client_options): a Caller, once for each kind of client."""
    callers = []

    def make(guard, handler=None, **options):
        callers.append(Caller(request.param, guard, handler, **options))
        return callers[-1]

    yield make
    for caller in callers:
        caller.close()
