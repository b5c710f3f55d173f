"""The commands, on a PostgreSQL store."""

import stat

import pytest

from guard402.testing import SandboxSeller


@pytest.fixture
def database_url(postgres):
    return postgres.url(postgres.new_database())


def test_a_machine_moves_to_postgres_and_carries_on(cli, database_url, postgres, home, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    seller = SandboxSeller("0.01")
    move = "init", "--store", database_url, "--from-store", home / "ledger.sqlite3"
    with seller.serve() as url:
        assert cli("pay", url, "--run", "job").code == 0
        moves = [cli(*move, "--json"), cli(*move)]
        for file in home.glob("ledger.sqlite3*"):
            file.unlink()
        seller.reprice("0.02")
        assert cli("approve", cli("pay", url, "--json").json["error"]["id"]).code == 0
        assert [cli(*line.split()).code for line in ("freeze", f"pay {url}")] == [0, 1]
        assert [cli(*line.split()).code for line in ("freeze --off", f"pay {url}")] == [0, 0]

    assert moves[0].json["copied"]["payments"] == 1
    assert "Copied 0 new payments" in moves[1].out
    assert postgres.password not in repr(moves)
    assert "0.03" in cli("budget").out
    assert cli("payments").out.count("pay_") == 2
    assert [file.name for file in home.iterdir()] == ["config.toml"]
    assert stat.S_IMODE((home / "config.toml").stat().st_mode) == 0o600


def test_a_missing_source_changes_no_config(cli, database_url, home, tmp_path):
    outcome = cli("init", "--store", database_url, "--from-store", tmp_path / "typo.db")
    assert (outcome.code, home.exists(), (tmp_path / "typo.db").exists()) == (2, False, False)
