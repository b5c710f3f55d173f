import json
import secrets
from decimal import Decimal

import pytest
from eth_account import Account

from guard402 import Guard, GuardError
from guard402.facade.config import guard_arguments, load_config, wallet_addresses

KEY = secrets.token_hex(32)
ADDRESS = Account.from_key(KEY).address


@pytest.fixture
def write(home):
    def write(text, name="config.toml"):
        home.mkdir(exist_ok=True)
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return home / name

    return write


@pytest.fixture
def keystore(write):
    document = Account.encrypt(KEY, "open sesame", iterations=2)
    return write(json.dumps(document), "keystore.json")


def error_of(function, *arguments):
    with pytest.raises(GuardError) as caught:
        function(*arguments)
    return caught.value


def test_a_path_beats_the_variable_which_beats_the_default(write, monkeypatch):
    assert load_config().policy.per_day == 10
    write("[policy]\nper_day = 1")
    assert load_config().policy.per_day == 1
    monkeypatch.setenv("GUARD402_CONFIG", str(write("[policy]\nper_day = 2", "b.toml")))
    assert load_config().policy.per_day == 2
    assert load_config(write("[policy]\nper_day = 3", "c.toml")).policy.per_day == 3


def test_the_working_directory_is_never_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("config.toml", "guard402.toml"):
        (tmp_path / name).write_text("[policy]\nper_day = 1000")
    assert load_config().policy.per_day == 10


def test_a_config_that_has_gone_missing_is_an_error(home):
    assert "gone.toml" in str(error_of(load_config, home / "gone.toml"))
    home.mkdir()
    (home / "config.toml").symlink_to("gone.toml")
    assert error_of(load_config).code == "bad_config"


def test_paths_are_relative_to_the_file(write, home):
    config = load_config(write('store = "a/b.db"\nkeystore = "k.json"'))
    assert (config.store, config.keystore_path) == (str(home / "a/b.db"), home / "k.json")


def test_a_bom_and_crlf_are_read(write):
    write(b'\xef\xbb\xbf[policy]\r\nper_day = " $2.50 "\r\n')
    assert load_config().policy.per_day == Decimal("2.50")


def test_rpcs_are_keyed_by_network_id(write):
    write('[rpc]\nBase = "https://a.test"\n"eip155:8453" = ["https://b.test"]')
    assert load_config().rpc == {"eip155:8453": ("https://a.test", "https://b.test")}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("paid_timout = 3", 'Did you mean "paid_timeout"'),
        ("[polcy]", 'Did you mean "policy"'),
        ("[policy]\nperday = 3", 'Did you mean "per_day"'),
        ("per_day = 3", '"per_day" goes under [policy]'),
        ("per_dya = 3", '"per_day" goes under [policy]'),
        ('[policy]\nstore = "a"', '"store" goes at the top'),
        ('[policy]\nper_day = "lots"', "per_day"),
        ("[policy]\nper_day = $5", "line 2"),
        ("paid_timeout = nan", "paid_timeout"),
        ("policy = 3", "policy"),
        ('[rpc]\nbsae = "https://a.test"', 'Did you mean "base"'),
        ("[policy]".encode("utf-16"), "UTF-8"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_a_mistake_names_the_file_and_the_cure(write, text, said):
    file = write(text)
    message = str(error_of(load_config))
    assert str(file) in message
    assert said in message


@pytest.mark.parametrize(
    "text",
    [
        'rpc = "https://node.test/SECRET"',
        '[rpc]\nbase = "wss://node.test/SECRET"',
        '[rpc]\n"https://node.test/SECRET" = "base"',
        '[rpc]\nbase = "https://node.test/SECRET',
        'store = "mysql://me:SECRET@db.test"',
        'store = "host=db.test password=SECRET"',
        '[policy]\ndeny_payees = "https://node.test/SECRET"',
        f'keystore = "0x{KEY}"',
        f'key = "{KEY}"',
        f'[policy]\nallow_payees = "0x{KEY}"',
    ],
    ids=range(10),
)
def test_an_error_never_quotes_a_secret(write, text):
    write(text)
    error = error_of(load_config)
    assert "SECRET" not in str(error)
    assert KEY not in str(error)
    assert error.__context__ is None


def test_a_repr_never_shows_a_secret(write):
    write('store = "postgresql://me:SECRET@db.test/x"\nrpc = {base = "https://n.test/SECRET"}')
    config = load_config()
    assert config.store == "postgresql://me:SECRET@db.test/x"
    assert "SECRET" not in f"{config} {config!r}"


def test_overrides_win(write):
    write("paid_timeout = 5\nretry_window = 6")
    arguments = guard_arguments(None, {"paid_timeout": 7})
    assert (arguments["paid_timeout"], arguments["retry_window"]) == (7, 6)


def test_the_keystore_unlocks_with_its_passphrase_only(keystore, monkeypatch):
    assert "GUARD402_PASSPHRASE" in str(error_of(Guard.from_config))
    monkeypatch.setenv("GUARD402_PASSPHRASE", "wrong")
    assert error_of(Guard.from_config).code == "bad_passphrase"
    monkeypatch.setenv("GUARD402_PASSPHRASE", "open sesame")
    assert [signer.address for signer in guard_arguments(None, {})["signers"]] == [ADDRESS]


@pytest.mark.parametrize("given", [{}, {"GUARD402_PASSPHRASE": ""}])
@pytest.mark.parametrize("at_terminal", [False, True])
def test_a_keystore_with_an_empty_passphrase_opens(keystore, monkeypatch, given, at_terminal):
    keystore.write_text(json.dumps(Account.encrypt(KEY, "", kdf="pbkdf2", iterations=1)))
    monkeypatch.setattr("guard402.facade.keys.at_terminal", lambda: at_terminal)
    monkeypatch.setattr("getpass.getpass", lambda prompt: "")
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert [signer.address for signer in guard_arguments(None, {})["signers"]] == [ADDRESS]


def test_what_never_signs_needs_no_passphrase(keystore):
    assert wallet_addresses() == {"eip155": ADDRESS}
    with Guard.from_config(signers=()) as guard:
        assert guard.payments() == []


def test_the_environments_key_beats_the_keystore(keystore, monkeypatch):
    other = Account.create()
    monkeypatch.setenv("GUARD402_EVM_KEY", other.key.hex())
    assert [signer.address for signer in guard_arguments(None, {})["signers"]] == [other.address]
    assert wallet_addresses() == {"eip155": other.address}


def test_a_bad_key_is_named_and_not_quoted(monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", KEY[1:])
    message = str(error_of(Guard.from_config))
    assert "GUARD402_EVM_KEY" in message
    assert KEY[1:] not in message


@pytest.mark.parametrize("change", [{"address": "ab" * 20}, {"crypto": {}}, {"version": 9}])
def test_a_damaged_keystore_is_refused(keystore, monkeypatch, change):
    keystore.write_text(json.dumps(json.loads(keystore.read_text()) | change))
    monkeypatch.setenv("GUARD402_PASSPHRASE", "open sesame")
    assert error_of(Guard.from_config).code == "bad_keystore"


@pytest.mark.parametrize("url", ["postgresql:/db.test/x", "postgres:/db.test/x", "Postgres:x"])
def test_a_mistyped_url_starts_no_budget_in_a_file(write, url):
    assert error_of(lambda: Guard(store=url)).code == "bad_setting"
    write(f'store = "{url}"')
    assert "or a postgresql:// URL" in error_of(load_config).message


def test_a_named_keystore_must_exist(write):
    write('keystore = "gone.json"')
    assert "gone.json" in str(error_of(Guard.from_config))
