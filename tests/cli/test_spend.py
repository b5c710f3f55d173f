"""`guard402 spend`, and the filters that it shares with `payments`."""

import csv
import io
import sys
from datetime import UTC, datetime

import pytest
from rich.cells import cell_len

from guard402.testing import SandboxSeller
from guard402_cli import main
from tests.reports.ledgers import book, in_zone, purchase
from tests.shop import Shop, option

LONG_HOST = "a-very-long-name-for-a-seller." * 4 + "test"


def at(day, hour=12):
    return datetime(2026, 11, day, hour, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def ledger(guard):
    guard.agent("ann")
    book(
        guard,
        purchase(at(1), 4_000_000, agent="ann", run="ann\njob", task="=cmd()"),
        purchase(at(1), 9_000_000, state="lapsed", host="gone.test"),
        purchase(at(3), 1_000_000, run="job", task="日本語"),
        purchase(at(3, 20), 1_000_001, host=LONG_HOST, state="exposed", delivered=False),
        purchase(at(3), 70_000, testnet=True),
    )
    with in_zone("UTC"):
        yield


def sheet(outcome):
    return list(csv.DictReader(io.StringIO(outcome.out)))


@pytest.fixture
def in_terminal(monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    def run(*arguments, encoding="utf-8"):
        monkeypatch.setenv("COLUMNS", "80")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", screen := Terminal(io.BytesIO(), encoding))
            assert main.run(["spend", *arguments]) == 0
        return screen.buffer.getvalue().decode(encoding)

    return run


def test_piped_it_is_a_plain_table_with_every_day_and_testnets_apart(cli):
    real, test = cli("spend").out.split("Testnets")
    assert [line.split() for line in real.splitlines()[3:8]] == [
        ["DAY", "SPENT", "SETTLED", "AT", "RISK", "UNDELIVERED", "PAYMENTS"],
        ["2026-11-01", "$4.000000", "$4.00", "-", "-", "1"],
        ["2026-11-02", "-", "-", "-", "-", "0"],
        ["2026-11-03", "$2.000001", "$1.00", "$1.000001", "$1.000001", "2"],
        ["Total", "$6.000001", "$5.00", "$1.000001", "$1.000001", "3"],
    ]
    assert "$0.07" in test and "Spent is settled plus at risk" in test
    assert (real + test).isascii() and "Time zone: UTC" in real


@pytest.mark.parametrize(
    ("encoding", "blocks"), [("utf-8", "█░"), ("cp1252", "#~"), ("ascii", "#~")]
)
def test_in_a_terminal_bars_are_to_scale_and_all_fits(guard, in_terminal, encoding, blocks):
    solid, faint = blocks
    first, third = in_terminal(encoding=encoding).splitlines()[4:7:2]
    assert abs(first.count(solid) - 4 * third.count(solid)) <= 3
    assert abs(third.count(solid) - third.count(faint)) <= 1 < third.count(faint)

    Shop(option(10**15)).refusal(guard.agent("語" * 200), f"https://{LONG_HOST}/")
    book(guard, purchase(at(2), 1_234_567_123_456, state="exposed", delivered=False))
    for flags in (["--refused"], *(["--by", by] for by in ("month", "host", "run", "task"))):
        screen = in_terminal(*flags, encoding=encoding)
        assert max(map(cell_len, screen.splitlines())) <= 80
        assert solid in screen
    assert LONG_HOST in in_terminal("--by", "host").replace("\n", "")


def test_json_states_the_period_and_the_zone(cli):
    with in_zone("Asia/Kolkata"):
        flags = "--since", "2026-11-04", "--until", "nov 2026", "--json"
        report, listing = cli("spend", *flags).json, cli("payments", *flags).json
    period = {"since": "2026-11-03T18:30:00Z", "until": "2026-11-30T18:30:00Z"}
    for document in (report, listing):
        assert document.items() >= (period | {"time_zone": "IST (UTC+05:30)"}).items()
        assert document["totals"]["at_risk"] == "1.000001"
    assert [row["key"] for row in report["rows"]] == ["2026-11-04"]


def test_csv_keeps_agents_runs_apart_and_cells_as_text(cli):
    runs = sheet(cli("spend", "--by", "Run", "--csv"))
    assert [(r["run"], r["agent"], r["spent_usd"], r["testnet_spent_usd"]) for r in runs] == [
        ("job", "ann", "4.00", "0"),
        ("", "", "1.000001", "0.07"),
        ("job", "", "1.00", "0"),
    ]
    assert sheet(cli("spend", "--by", "task", "--csv"))[0]["task"] == "'=cmd()"
    payments = sheet(cli("payments", "--csv"))
    assert [list(row.items())[-1] for row in payments] == [
        ("spent_usd", dollars) for dollars in ("4.00", "0.00", "1.00", "1.000001", "0.00")
    ]


@pytest.mark.parametrize(
    ("flags", "settled"),
    [
        (["--host", "HTTPS://Shop.Test:8443/data?q=1"], "5.00"),
        (["--agent", " ann "], "4.00"),
        (["--until", "2026-11-01"], "4.00"),
        (["--since", "2026-11-01 12:00:01", "--host", "shop.test"], "1.00"),
        (["--host", "gone.test"], "0.00"),
    ],
)
def test_both_commands_take_each_filter(cli, flags, settled):
    for command in ("spend", "payments"):
        assert cli(command, *flags, "--json").json["totals"]["settled"] == settled


def test_a_listing_states_its_period_outside_the_csv(cli):
    line = "From 2026-11-01 00:00 to 2026-11-02 00:00. Time zone: UTC.\n"
    flags = "payments", "--since", "2026-11", "--until", "2026-11-01"
    assert cli(*flags).out.startswith(line)
    assert (cli(*flags, "--csv").err, len(sheet(cli(*flags, "--csv")))) == (line, 2)
    for report in (["spend"], ["spend", "--refused"]):
        assert cli(*report, *flags[1:], "--csv").err == line


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("spend --since 03/04/2026", "ambiguous"),
        ("payments --until someday", "is not a date"),
        ("spend --by week", "day, month, host, agent, run or task"),
        ("spend --refused --by day", "reason, host or agent"),
        ("spend --agent anne", "There is no agent"),
        ("spend --refused --agent anne", "There is no agent"),
        ("spend --csv --json", "not both"),
    ],
)
def test_bad_input_says_why(cli, line, why):
    outcome = cli(*line.split())
    assert outcome.code == 2 and why in outcome.out + outcome.err


def test_the_shells_refusals_are_kept_and_its_dry_runs_are_not(cli, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    assert "Nothing was refused" in cli("spend", "--refused").out
    with SandboxSeller(price="2.50").serve() as url:
        for flags in ([], [], ["--dry-run"]):
            assert cli("pay", f"{url}?key=hunter2", "--agent", "new", *flags).code == 1
    [row] = sheet(cli("spend", "--refused", "--agent", "new", "--since", "1h", "--csv"))
    assert list(row.values())[:5] == ["price-cap", "127.0.0.1", "new", "2", "5.00"]
    assert "price-cap, 127.0.0.1, new      2  $5.00" in cli("spend", "--refused").out
    assert cli("spend", "--refused", "--by", "agent", "--json").json["totals"]["times"] == 2
