"""A seller on loopback, a key in the environment, and the check that every fault ends with."""

import secrets

import pytest

from guard402.testing import SandboxSeller


@pytest.fixture
def sandbox(home, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", secrets.token_hex(32))
    seller = SandboxSeller()
    with seller.serve() as url:
        seller.url = f"{url}/data"
        yield seller


@pytest.fixture
def on_record(cli, sandbox):
    """on_record(): how many charges the seller made, each of which the ledger must have."""

    def on_record():
        recorded = {payment["nonce"] for payment in cli("payments", "--json").json["payments"]}
        assert {charge.nonce for charge in sandbox.charges} <= recorded
        return len(sandbox.charges)

    return on_record
