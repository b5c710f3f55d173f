"""Advice names what really applies, and an unknown name is called unknown."""

import shlex

import pytest

from guard402.testing import SandboxSeller
from tests.shop import Shop, solana_option


@pytest.fixture
def seller(home, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    return SandboxSeller("0.05")


@pytest.fixture
def url(seller):
    with seller.serve() as url:
        yield url


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("configured", "most", "named"),
    [("1", "0.01", "--max"), ("0.01", "1", "policy.per_payment")],
)
def test_a_price_cap_names_the_lower_limit(cli, url, tmp_path, configured, most, named, dry_run):
    config = tmp_path / "capped.toml"
    config.write_text(f'[policy]\nper_payment = "{configured}"')
    refused = cli("pay", url, "--max", most, "--config", config, *dry_run)
    assert f"raise {named}." in refused.out + refused.err


def test_an_advised_command_opens_the_same_store(cli, seller, url, tmp_path):
    config = tmp_path / "other config.toml"
    config.write_text(f'store = "{tmp_path}/other.sqlite3"')
    cli("pay", url, "--config", config)
    seller.reprice("0.09")
    advice = cli("pay", url, "--config", config).err.rpartition(": guard402 ")[2].splitlines()[0]
    assert cli(*shlex.split(advice)).code == 0
    assert cli("pay", url, "--config", config).code == 0
    assert "--config" not in cli("freeze").out


def test_a_missing_solana_key_is_not_sent_to_init(guard):
    advice = Shop(solana_option()).refusal(guard).findings[0].fix
    assert "GUARD402_SOLANA_KEY" in advice and "init" not in advice


@pytest.mark.parametrize(
    ("command", "flag"),
    [("payments", "--run"), ("budget", "--run"), ("payments", "--host"), ("spend", "--host")],
)
def test_an_unknown_run_or_host_says_so(cli, url, command, flag):
    cli("pay", url, "--run", "job")
    unknown = cli(command, flag, "jbo")
    assert (unknown.code, unknown.err.splitlines()[0]) == (
        0,
        f'No payment on record has the {flag[2:]} "jbo".',
    )
    long_ago = [] if command == "budget" else ["--until", "2020-01-01"]
    assert cli(command, flag, "job" if flag == "--run" else url, *long_ago).err == ""


def test_status_and_payments_have_one_word_for_a_state(cli, seller, url):
    seller.lose_answers(status=502)
    cli("pay", url)
    payment = cli("payments", "--json").json["payments"][0]
    for shown in (cli("payments"), cli("status"), cli("status", payment["id"])):
        assert "at risk" in shown.out and "exposed" not in shown.out
