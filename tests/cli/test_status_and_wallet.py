"""`guard402 status` and `guard402 wallet`, on a real token contract."""

import io
import json

import pytest

from tests.chain import fixtures
from tests.chain.fixtures import PAST_EXPIRY, SECRET, cash, send_unanswered
from tests.shop import URL

relay, two_rpcs = fixtures.relay, fixtures.two_rpcs


@pytest.fixture
def configured(home, two_rpcs):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f"[rpc]\nbase = {json.dumps(two_rpcs['base'])}\n")


@pytest.fixture
def guard(configured, make_guard, buyer):
    return make_guard(buyer.key)


def test_the_exit_code_follows_the_payment(cli, guard, shop, evm):
    lost, _ = send_unanswered(guard, shop, f"{URL}/lost")
    cashed, header = send_unanswered(guard, shop, f"{URL}/cashed")
    shop.client(guard).get(URL)
    assert cli("status", lost).code == 3
    cash(evm, header)
    cash(evm, shop.headers[-1])
    evm.warp(PAST_EXPIRY)

    assert cli("status", guard.payments()[-1].id).code == 0
    assert cli("status", lost).code == 1
    undelivered = cli("status", cashed)
    assert undelivered.code == 4
    for fact in ("status landed", "confirmations 21", "safe to re-sign no", "terms match"):
        assert fact in " ".join(undelivered.out.split())
    assert "guard402 payments --undelivered" in undelivered.out


def test_json_has_the_evidence(cli, guard, shop, evm, buyer):
    send_unanswered(guard, shop)
    evm.warp(PAST_EXPIRY)
    nonce = shop.authorizations[0]["nonce"]
    result = cli("status", "--payer", buyer.address, "--nonce", nonce, "--json")
    status = result.json
    assert (status["status"], status["reason"]) == ("not_landed", "expired_unused")
    assert (status["safe_to_resign"], status["wait_until"], status["tx"]) == (True, None, None)
    assert (status["authorization"]["expired"], status["rpc"]["sources_agreed"]) == (True, 2)
    assert status["payment"]["state"] == "lapsed"
    assert SECRET not in result.out


def test_no_argument_resolves_every_payment_in_doubt(cli, guard, shop, evm):
    payment_id, _ = send_unanswered(guard, shop)
    waiting = cli("status", "--json")
    assert (waiting.code, waiting.json["payments"][0]["status"]) == (3, "pending")
    evm.warp(PAST_EXPIRY)
    resolved = cli("status")
    assert resolved.code == 0
    assert resolved.out.splitlines()[1].split()[:3] == [payment_id, "$0.01", "lapsed"]
    assert cli("status")[:2] == (0, "No payment is in doubt.\n")


def test_a_header_is_read_from_anywhere_and_never_printed(cli, guard, shop, tmp_path, monkeypatch):
    payment_id, header = send_unanswered(guard, shop)
    saved = tmp_path / "header.txt"
    saved.write_bytes(f"\ufeff\r\n {header} \r\n".encode())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(header.encode())))
    for arguments in (["-"], ["--file", saved], ["X-PAYMENT:", header]):
        result = cli("status", *arguments)
        assert (result.code, payment_id in result.out) == (3, True)
        assert header[:40] not in result.out + result.err
    misplaced = cli("status", "--file", header)
    assert (misplaced.code, header[:40] in misplaced.err) == (2, False)


def test_an_empty_file_is_an_error_and_resolves_nothing(cli, tmp_path):
    (tmp_path / "empty").touch()
    result = cli("status", "--file", tmp_path / "empty", "--json")
    assert (result.code, result.json["error"]["code"]) == (2, "missing_reference")


def test_with_no_rpc_status_says_what_to_set(cli, make_guard, shop):
    send_unanswered(make_guard(), shop)
    result = cli("status")
    assert result.code == 3
    assert "No RPC is set for base" in result.out


def test_wallet_shows_the_address_and_its_balance(cli, configured, evm, monkeypatch):
    buyer = evm.new_buyer(1_234_567)
    monkeypatch.setenv("GUARD402_EVM_KEY", buyer.key)
    result = cli("wallet")
    assert result.code == 0
    assert result.out.split() == f"EVM {buyer.address} NETWORK TOKEN USD base USDC 1.234567".split()
    assert cli("wallet", "--json").json["balances"][0]["amount"] == "1234567"


def test_an_empty_wallet_is_told_what_to_send_where(cli, configured, evm, monkeypatch):
    broke = evm.new_buyer(balance=0)
    monkeypatch.setenv("GUARD402_EVM_KEY", broke.key)
    assert f"empty on base. To fund it, send USDC on base to {broke.address}" in cli("wallet").out


def test_an_unreadable_balance_is_not_called_empty(cli, home, relay, buyer, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", buyer.key)
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'[rpc]\nbase = "{relay.url}"\n')
    relay.answer_to("eth_call", {"result": "0x"})
    result = cli("wallet")
    assert (result.code, "empty" in result.out, SECRET in result.out) == (3, False, False)
    assert "Could not read base" in result.out


def test_wallet_says_how_to_get_a_wallet_and_then_an_rpc(cli, monkeypatch):
    missing = cli("wallet")
    assert (missing.code, "guard402 init" in missing.err) == (2, True)
    monkeypatch.setenv("GUARD402_EVM_KEY", "11" * 32)
    result = cli("wallet")
    assert (result.code, "set `rpc`" in result.out) == (0, True)
