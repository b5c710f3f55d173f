"""The SQLite file, as users meet it."""

import sqlite3
import stat
from contextlib import closing

import httpx
import pytest

from guard402.model import limits
from tests.shop import URL, option


@pytest.fixture
def path(home):
    return home / "ledger.sqlite3"


def test_only_its_owner_can_read_it(guard, shop, home):
    shop.client(guard).get(URL)
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}


def test_it_holds_no_request_body_header_or_key(make_guard, shop, home):
    headers = {"Authorization": "s3cret", "Idempotency-Key": "s3cret", "X-Note": "s3cret"}
    shop.client(make_guard("5e" * 32)).post(
        "https://me:s3cret@shop.test/", headers=headers, content="s3cret"
    )
    stored = b"".join(file.read_bytes() for file in home.iterdir())
    assert b"shop.test" in stored
    assert b"s3cret" not in stored
    assert b"5e" * 32 not in stored


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 999", "newer guard402"),
        ("PRAGMA application_id = 1", "another program"),
    ],
)
def test_a_store_that_is_not_ours_is_refused_untouched(guard, shop, path, change, message):
    guard.freeze()
    guard.close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(change)
    before = path.read_bytes()
    assert message in str(shop.refusal(guard))
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["file", "file/ledger.db", "."])
def test_an_unusable_store_pays_nothing(make_guard, shop, tmp_path, name):
    (tmp_path / "file").write_text("not a database, " * 20)
    assert shop.refusal(make_guard(store=tmp_path / name)).code == "store-unavailable"


def test_a_locked_store_pays_nothing_and_loses_no_content(guard, shop, path, alerts, monkeypatch):
    monkeypatch.setattr(limits, "STORE_WAIT_SECONDS", 0.05)
    guard.unfreeze()
    with closing(sqlite3.connect(path)) as other:
        shop.answers = [
            lambda _: other.execute("BEGIN IMMEDIATE") and httpx.Response(200, text="ok")
        ]
        assert shop.client(guard).get(URL).text == "ok"
        assert "write lock" in str(shop.refusal(guard))
    assert alerts[0].code == "outcome-unrecorded"
    assert shop.client(guard).get(URL).is_success
    assert (len(shop.nonces), guard.payments(undelivered=True)) == (2, [])


def test_history_is_bounded_for_each_endpoint(make_guard, shop, path, monkeypatch):
    for limit in ("QUOTES_PER_ENDPOINT", "PRICES_PER_ENDPOINT", "HOLDS_PER_ENDPOINT"):
        monkeypatch.setattr(limits, limit, 5)
    guard = make_guard(approve_above=0)
    for n in range(12):
        shop.sell(option(100 + n))
        shop.refusal(guard, f"{URL}?n={n}")
    with closing(sqlite3.connect(path)) as connection:
        for table in ("quotes", "prices", "holds"):
            assert connection.execute(f"SELECT COUNT(*) FROM {table}").fetchone() == (5,)
