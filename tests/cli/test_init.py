import io
import json
import re
import stat

import pytest
from eth_account import Account

from guard402 import Policy
from guard402.facade.config import load_config
from guard402.testing import SandboxSeller
from tests.cli.processes import on_terminal


@pytest.fixture(autouse=True)
def quick_keystores(home, monkeypatch):
    monkeypatch.setenv("GUARD402_PASSPHRASE", "open sesame")
    monkeypatch.setattr("eth_keyfile.keyfile.get_default_work_factor_for_kdf", lambda kdf: 2)


@pytest.fixture
def import_key(cli, monkeypatch):
    def run(key):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(key.encode())))
        return cli("init", "--import")

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_key_is_private_kept_and_pays(cli, home):
    address, before = cli("init", "--json").json["address"], files(home)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [home, *home.iterdir()]}
    assert modes == {"home": 0o700, "config.toml": 0o600, "keystore.json": 0o600}
    assert address in cli("init").out
    assert files(home) == before
    seller = SandboxSeller()
    with seller.serve() as url:
        cli("pay", url)
    assert [charge.payer for charge in seller.charges] == [address]


def test_an_imported_key_is_encrypted_and_never_replaced(import_key, home):
    account = Account.create()
    assert account.address in import_key(f"\ufeff0x{account.key.hex()}\r\n").out
    before = files(home)
    assert Account.decrypt(json.loads(before["keystore.json"]), "open sesame") == account.key
    assert import_key(account.key.hex()).code == 0
    assert import_key(Account.create().key.hex()).code == 2
    assert files(home) == before


def test_no_key_is_saved_from_bad_input(cli, import_key, home, monkeypatch):
    assert import_key("").code == import_key("not a key").code == 2
    monkeypatch.delenv("GUARD402_PASSPHRASE")
    assert "GUARD402_PASSPHRASE" in cli("init").err
    assert list(files(home)) == ["config.toml"]


def test_a_key_in_the_environment_is_the_one_to_fund(cli, monkeypatch):
    account = Account.create()
    monkeypatch.setenv("GUARD402_EVM_KEY", account.key.hex())
    setup = cli("init", "--json").json
    assert (setup["address"], setup["keystore"]) == (account.address, None)


def test_the_template_gives_the_defaults_and_each_line_of_it_works(cli, home):
    cli("init")
    assert load_config().policy.model_dump() == Policy(undelivered_per_host="2").model_dump()
    file = home / "config.toml"
    file.write_text(re.sub(r"(?m)^# (?=\w+ = |\[)", "", file.read_text()))
    assert load_config().policy.hosts["api.example.com"].rotating_payee


def test_a_terminal_asks_for_the_passphrase_twice_and_hides_it(home, monkeypatch):
    monkeypatch.delenv("GUARD402_PASSPHRASE")
    code, screen = on_terminal("init", answers=[("New passphrase", "zebra"), ("again", "zebro")])
    assert (code, "differ" in screen, "zebr" in screen) == (2, True, False)
    assert not (home / "keystore.json").exists()
