"""What each release stored opens whole. Never edit a release's folder here."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from guard402 import Guard, diff, verify_report
from guard402.facade.roster import agent_with_token
from guard402.store.postgres.importing import import_store
from tests.fixtures import on_both_stores
from tests.shop import URL, Shop, option

ADDRESS = "0x17c5185167401eD00cF5F5b2fc97D9BBfDb7D025"  # of the throw-away key 42…42
RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))
since_0_2 = pytest.mark.parametrize(
    "saved", RELEASES[1:], ids=lambda path: path.name, indirect=True
)


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "saved"))


@pytest.fixture
def guard(saved, make_guard, store):
    ledger = saved / "ledger.sqlite3"
    if store.startswith("postgresql"):
        import_store(ledger, make_guard()._store)
    return make_guard("42" * 32, store=store if store.startswith("postgresql") else ledger)


def read(file):
    return json.loads(file.read_text())


def fields_of(expected, found):
    """`found`, without the fields that a later release added."""
    if isinstance(expected, list):
        return [fields_of(*pair) for pair in zip(expected, found, strict=True)]
    if isinstance(expected, dict):
        return {name: fields_of(expected[name], found[name]) for name in expected}
    return found


@on_both_stores
def test_the_store(saved, guard):
    expected = read(saved / "payments.json")
    assert fields_of(expected, [payment.to_json() for payment in guard.payments()]) == expected
    assert guard.run("job").remaining == Decimal("0.49")
    assert len(guard.run("job").record()["steps"]) == 2
    assert [hold.usd for hold in guard.holds()] == [Decimal("0.09")]
    assert Shop(option(20_000)).refusal(guard).code == "price-rise"

    shop = Shop()
    assert shop.refusal(guard, headers={"Idempotency-Key": "delivered"}).code == "already-delivered"
    shop.client(guard).get(URL, headers={"Idempotency-Key": "open"})
    assert shop.nonces == {expected[1]["nonce"]}


@since_0_2
@on_both_stores
def test_the_agents(saved, guard):
    scout = guard.agent("scout")
    assert agent_with_token(guard, read(saved / "agent.json")["token"]).name == "scout"
    assert (scout.frozen, guard.agent("retired").frozen) == (False, True)
    assert scout.run("job").remaining == Decimal("0.24")
    assert Shop().refusal(scout, "https://other.test/").code == "host-denied"
    assert Shop().refusal(scout, headers={"Idempotency-Key": "scout's"}).code == "already-delivered"
    spent = {row.key: row.spent for row in guard.spend("agent").rows}
    assert spent == {None: Decimal("0.02"), "scout": Decimal("0.012")}


@since_0_2
def test_the_alerts_and_the_refusals(saved, cli, home):
    home.mkdir()
    shutil.copy(saved / "ledger.sqlite3", home)
    expected = read(saved / "alerts.json")
    assert fields_of(expected, cli("alerts", "--json").json) == expected
    assert [row["reason"] for row in cli("spend", "--refused", "--json").json["rows"]] == [
        "price-rise"
    ]


def test_the_history(saved, cli, home):
    home.mkdir()
    shutil.copy(saved / "ledger.sqlite3", home)
    assert "$0.09" in cli("history", URL).out


def test_the_config_and_the_keystore(saved, shop, monkeypatch):
    monkeypatch.setenv("GUARD402_PASSPHRASE", "throw-away")
    with Guard.from_config(saved / "config.toml") as guard:
        assert guard.policy.per_day == Decimal("2.50")
        assert guard.policy.hosts["*.shop.test"].rotating_payee
        guard.wrap(httpx.Client(transport=httpx.MockTransport(shop))).get(URL)
    assert shop.authorizations[0]["from"] == ADDRESS


def test_the_capture(saved):
    result = diff(saved / "capture.json", saved / "capture.json")
    assert (result.changed, result.fields["amount"].grade) == (False, "SAME")


def test_the_run_record(saved, cli):
    assert cli("reconcile", saved / "record.json", "--precheck", "--json").json["steps"] == 2


def test_the_signed_report(saved):
    report, keys = read(saved / "report.json"), read(saved / "keys.json")
    assert verify_report(report, keys).valid
    assert not verify_report(report | {"run_id": "another"}, keys).valid
