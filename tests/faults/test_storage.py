"""A full disk, a read-only folder, and a store that is corrupt or locked."""

import os
import pwd
import resource
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from guard402 import PaymentRefused, payment_of
from guard402.model import limits
from guard402.sellers import inspector
from guard402.sellers.watch import Watcher, read_targets
from tests.cli.processes import COMMAND
from tests.shop import URL

LEDGER_COMMANDS = ["payments", "budget", "approve", "freeze", "history"]


def with_room_for(size, *arguments):
    """A process that can write no file past `size` bytes."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )


@contextmanager
def corrupt(ledger):
    sound = ledger.read_bytes()
    ledger.write_bytes(sound[:4096].ljust(len(sound), b"\xff"))
    yield "backup"
    ledger.write_bytes(sound)


@contextmanager
def cut_short(ledger):
    sound = ledger.read_bytes()
    ledger.write_bytes(sound[: len(sound) // 2])
    yield "backup"
    ledger.write_bytes(sound)


@contextmanager
def locked(ledger):
    with closing(sqlite3.connect(ledger)) as other:
        other.execute("PRAGMA locking_mode = EXCLUSIVE")  # A plain write lock stops no reader.
        other.execute("BEGIN IMMEDIATE")
        yield "write lock"


@contextmanager
def read_only(ledger):
    """Root may write anywhere, so it acts as nobody meanwhile."""
    is_root, modes = os.geteuid() == 0, {ledger: 0o444, ledger.parent: 0o555}
    for path, mode in modes.items():
        path.chmod(mode)
    try:
        if is_root:
            os.seteuid(pwd.getpwnam("nobody").pw_uid)
        yield "writable"
    finally:
        if is_root:
            os.seteuid(0)
        for path in [ledger.parent, *ledger.parent.iterdir()]:
            path.chmod(0o700)


@pytest.fixture
def ledger(sandbox, cli, monkeypatch):
    """With one payment in it, in a folder that any user can reach."""
    monkeypatch.setattr(limits, "STORE_WAIT_SECONDS", 0.02)
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("GUARD402_HOME", folder)
        assert cli("pay", sandbox.url).code == 0
        yield Path(folder).resolve() / "ledger.sqlite3"


@pytest.mark.parametrize("fault", [corrupt, cut_short, locked, read_only])
def test_an_unusable_store_is_named_and_nothing_is_paid(cli, sandbox, ledger, on_record, fault):
    def run_all():
        probe = sandbox.url, "--allow-private"
        lines = [("pay", sandbox.url), ("capture", *probe), ("watch", "--once", *probe)]
        lines += [(name,) for name in LEDGER_COMMANDS if name != "freeze"]
        return {line[0]: cli(*line, "--json") for line in [*lines, ("freeze", "--off")]}

    run_all()  # Loads each module, which nobody may not be allowed to read.
    with fault(ledger) as advice:
        outcomes = run_all()

    codes = {name: outcome.code for name, outcome in outcomes.items()}
    assert codes == {"pay": 1, "capture": 0, "watch": 3} | dict.fromkeys(LEDGER_COMMANDS, 3)
    for name in ("pay", *LEDGER_COMMANDS):
        message = outcomes[name].json["error"]["message"]
        assert str(ledger) in message and advice in message
    assert (sandbox.payments_received, on_record()) == (2, 2)
    assert cli("pay", sandbox.url).code == 0


def test_init_in_a_read_only_folder_names_the_file(cli, ledger, monkeypatch):
    template = ledger.with_name("template.toml")  # The source tree may be closed to nobody.
    assert cli("init", "--config", template).code == 0
    template.chmod(0o444)
    monkeypatch.setattr("guard402.facade.setup._TEMPLATE", template)
    with read_only(ledger):
        outcome = cli("init")
    assert (outcome.code, "config.toml: Permission denied" in outcome.err) == (2, True)
    assert not ledger.with_name("config.toml").exists()


def test_a_disk_that_fills_at_any_write_leaves_no_payment_off_the_record(guard, shop, alerts):
    client, outcomes = shop.client(guard), set()
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    client.get(URL)
    for pages in range(40):
        url, before = f"{URL}/{pages}", len(shop.nonces)
        guard.close()  # which empties the write-ahead log
        guard.payments()
        resource.setrlimit(resource.RLIMIT_FSIZE, (pages * 4096, unlimited[1]))
        try:
            alerts.clear()
            assert payment_of(client.get(url)).delivered
            outcome = "unrecorded" if "outcome-unrecorded" in [a.code for a in alerts] else "paid"
        except PaymentRefused as refusal:
            outcome = refusal.fix.partition(".")[0]
            assert (refusal.code, len(shop.nonces)) == ("store-unavailable", before)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        outcomes.add(outcome)
        assert shop.nonces == {payment.nonce for payment in guard.payments()}
        if outcome.startswith("Nothing"):
            assert client.get(url).text == "content"
        assert len(shop.nonces) == before + 1
    assert outcomes == {"Nothing was signed", "Nothing was sent", "unrecorded", "paid"}
    guard.close()  # which writes the last outcome, if it is still kept
    assert guard.payments(undelivered=True) == []


def test_a_full_disk_stops_a_process_before_it_pays(cli, sandbox, on_record):
    done = with_room_for(0, "pay", sandbox.url)
    assert (done.returncode, sandbox.payments_received) == (1, 0)
    assert "the disk has room" in done.stderr and "Traceback" not in done.stderr
    assert (cli("pay", sandbox.url).code, on_record()) == (0, 1)


def test_a_download_that_fills_the_disk_is_not_bought_again(cli, sandbox, on_record, tmp_path):
    sandbox._content = lambda request: httpx.Response(200, content=bytes(2 << 20))
    done = with_room_for(1 << 20, "pay", sandbox.url, "-o", tmp_path / "download")
    assert (done.returncode, "could not be written" in done.stderr) == (4, True)
    cli("pay", sandbox.url, "-o", tmp_path / "download")
    assert on_record() == 1


def test_a_full_disk_leaves_an_earlier_capture_whole(sandbox, tmp_path):
    saved = tmp_path / "captures" / "saved.json"
    saved.parent.mkdir()
    saved.write_text("{}")
    done = with_room_for(10, "capture", sandbox.url, "--allow-private", "-o", saved)
    assert (done.returncode, f"{saved}: File too large" in done.stderr) == (2, True)
    assert [file.read_text() for file in saved.parent.iterdir()] == ["{}"]


def test_a_full_disk_leaves_no_half_of_a_config(home):
    done = with_room_for(10, "init")
    assert (done.returncode, f"{home / 'config.toml'}: File too large" in done.stderr) == (2, True)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(("rest", "recorded"), [(0, 2), (60, 0)])
def test_a_watch_rests_from_a_failed_store_and_then_records_again(
    sandbox, ledger, monkeypatch, caplog, rest, recorded
):
    monkeypatch.setattr(inspector, "STORE_REST_SECONDS", rest)
    targets = read_targets([sandbox.url])
    with Watcher(allow_private=True) as watcher:
        with locked(ledger):
            assert [watcher.once(targets)[0].outcome for _ in range(2)] == ["unknown"] * 2
        assert [watcher.once(targets)[0].outcome for _ in range(2)] == ["first", "same"]
    with closing(sqlite3.connect(ledger)) as connection:
        assert connection.execute("SELECT SUM(sightings) FROM quotes").fetchone() == (1 + recorded,)
    assert caplog.text.count("keeping no history") == 1
