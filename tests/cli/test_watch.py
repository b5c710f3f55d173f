import json
import subprocess
import time

import httpx
import pytest

from guard402.sellers.watch import pause
from tests import stalls
from tests.cli.processes import COMMAND
from tests.fixtures import on_both_stores
from tests.shop import OTHER_PAYEE, POLYGON, option

stall = stalls.stall

OWN = "--allow-private"


@pytest.fixture
def configure(home, store):
    def write(text=""):
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(f"store = {json.dumps(store)}\n{text}")

    write()
    return write


@pytest.fixture
def look(cli, stall, configure):
    """Sells these options, if any, and runs `watch --once`. Gives its exit code and its alert's."""

    def run(*options, flags=()):
        if options:
            stall.sell("/a", *options)
        outcome = cli("watch", f"{stall.url}/a", OWN, "--once", "--json", *flags)
        (run.result,) = outcome.json["results"]
        return outcome.code, run.result["alert"] and run.result["alert"]["code"]

    return run


QUIET, UNKNOWN = (0, None), (3, None)


@on_both_stores
def test_a_change_alerts_once_and_an_outage_is_not_drift(look, stall):
    assert look(option()) == look() == QUIET
    for status in (503, 429, 200):
        stall.answer("/a", status)
        assert look() == UNKNOWN
    assert look(option()) == QUIET
    assert look(option(20_000)) == (1, "price-rise")
    assert look.result["alert"]["fields"]["amount"] == "CHANGED"
    assert look() == QUIET
    assert look(option()) == (1, "price-change")


def test_a_price_cannot_creep(look):
    codes = [look(option(amount))[1] for amount in (10_000, 10_090, 10_180, 10_200)]
    assert codes == [None, "price-change", "price-rise", "price-change"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ([option(payTo=OTHER_PAYEE), option(**POLYGON)], "payee-change"),
        ([option(), option(**POLYGON, payTo=OTHER_PAYEE)], "new-payee"),
        ([option(), option(20_000, **POLYGON)], "price-change"),
        ([option(20_000, **POLYGON)], "price-rise"),
        ([option(maxTimeoutSeconds=60), option(**POLYGON)], "terms-change"),
        ([option(extra={"name": "USDC", "version": "2"}), option(**POLYGON)], "eip712-domain"),
        ([option(**POLYGON), option(payTo="0x" + "A1" * 20)], None),
        ([option(extra=option()["extra"] | {"feePayer": "new"}), option(**POLYGON)], None),
    ],
)
def test_what_is_drift(look, options, code):
    look(option(), option(**POLYGON))
    assert look(*options) == (int(code is not None), code)
    assert look() == QUIET


def test_a_challenge_that_turns_unreadable_alerts_once(look, stall):
    look(option())
    stall.answer("/a", 402, PAYMENT_REQUIRED="!")
    assert [look(), look(), look(option())] == [(1, "challenge-unreadable"), UNKNOWN, QUIET]


def test_a_hosts_settings_apply(look, configure):
    configure('[policy.hosts."127.0.0.1"]\nrotating_payee = true')
    assert look(option()) == look(option(payTo=OTHER_PAYEE)) == QUIET
    configure(f'[policy.hosts."127.0.0.1"]\npay_to = "{OTHER_PAYEE}"')
    assert look(option()) == (1, "payee-change")


def test_a_baseline_fails_every_run_and_alerts_once(look, cli, stall, tmp_path):
    flags = "--baseline", tmp_path / "kept.json"
    cli("capture", f"{stall.url}/a", OWN, "-o", flags[1])
    outcomes = [look(option(n), flags=flags) for n in (20_000, 20_000, 10_000, 20_000)]
    assert outcomes == [(1, "price-rise"), (1, None), QUIET, (1, "price-rise")]


def test_watching_approves_nothing(look, stall, make_guard):
    with make_guard(check_only=True).wrap(httpx.Client()) as client:
        client.get(stall.sell("/a"))
        assert look() == QUIET and look(option(20_000))[0] == 1 and look() == QUIET
        with pytest.raises(Exception, match="price-rise"):
            client.get(f"{stall.url}/a")


def test_a_file_of_targets(cli, stall, tmp_path):
    file = tmp_path / "urls"
    file.write_text(f"{stall.url}/a\nPOST {stall.url}/b\n{stall.url}/a  # again\n")
    assert cli("watch", file, OWN, "--once").out.count("first") == 2
    stall.answer("/a", 503)
    stall.sell("/b", option(1))
    assert [cli("watch", file, OWN, "--once").code for _ in range(2)] == [1, 3]
    file.write_text(f"{stall.url}/a\nnonsense\n")
    assert "line 2" in cli("watch", file, OWN, "--once").err


def test_pauses_are_uneven_and_back_off_to_a_limit():
    for failures, middle in ((0, 100), (1, 200), (3, 800), (5000, 800)):
        pauses = {pause(100, failures) for _ in range(20)}
        assert len(pauses) > 1 and all(abs(p - middle) <= middle / 10 for p in pauses)


def test_a_running_watch_sends_one_webhook_for_a_new_price_even_across_a_restart(stall, configure):
    configure(f'[alerts]\nwebhook = "{stall.answer("/hook", 200)}"')

    def to(path):
        return [request for request in stall.requests if request.path == path]

    def three_more_probes():
        wanted, deadline = len(to("/a")) + 3, time.monotonic() + 30
        while len(to("/a")) < wanted:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    command, printed = [*COMMAND, "watch", stall.sell("/a"), OWN, "--interval", "0.1"], b""
    for _ in range(2):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
            try:
                three_more_probes()
                stall.sell("/a", option(50_000, maxTimeoutSeconds=60))
                three_more_probes()
            finally:
                watch.terminate()
            printed += watch.stdout.read()
        assert watch.returncode == 0
    (post,) = to("/hook")
    assert "the price rose from $0.01 to $0.05" in json.loads(post.body)["text"]
    assert [line.split()[1] for line in printed.splitlines()] == [b"first", b"changed", b"same"]
