"""Every total equals what the chain moved, plus what is at risk."""

import csv
import io
import re
from decimal import Decimal

from tests.console.visitors import visit


def column_sum(outcome, name):
    return sum(Decimal(row[name]) for row in csv.DictReader(io.StringIO(outcome.out)))


def test_the_library_the_command_and_the_csv_agree_with_the_chain(mixed_ledger, cli):
    truth, guard = mixed_ledger, mixed_ledger.guard
    # Two purchases, a fee, a metered call's charge, and one that was cashed and never answered.
    assert truth.moved == sum(map(Decimal, ("0.01", "0.01", "0.02", "0.001234", "0.006")))
    assert [payment.state for payment in guard.payments()].count("lapsed") == 1
    expected = {"spent": truth.spent, "settled": truth.moved, "at_risk": truth.at_risk}
    expected |= {name: getattr(truth, name) for name in ("open_ceilings", "undelivered", "fees")}

    for by in ("day", "month", "host", "agent", "run", "task"):
        report, flags = guard.spend(by, since="24h"), ("spend", "--by", by)
        document, sheet = cli(*flags, "--json").json, cli(*flags, "--csv")
        for name, dollars in expected.items():
            assert getattr(report.totals, name) == dollars, (by, name)
            assert sum(getattr(row, name) for row in report.rows) == dollars
            assert Decimal(document["totals"][name]) == dollars
            assert sum(Decimal(row[name]) for row in document["rows"]) == dollars
            assert column_sum(sheet, f"{name}_usd") == dollars
        assert report.totals.payments == truth.payments
        assert (
            report.testnet_totals.spent == column_sum(sheet, "testnet_spent_usd") == truth.testnet
        )
        real, test = (line.split() for line in cli(*flags).out.splitlines() if "Total" in line)
        shown = [expected[name] for name in ("spent", "settled", "at_risk", "undelivered")]
        assert [Decimal(cell[1:]) for cell in real[1:5]] == shown
        assert Decimal(test[1][1:]) == truth.testnet

    assert {row.key: row.settled for row in guard.spend("host").rows} == truth.moved_by_host
    assert guard.agent("scout").spend().totals.spent == Decimal("0.061234")
    assert column_sum(cli("payments", "--csv"), "spent_usd") == truth.spent
    assert column_sum(cli("payments", "--undelivered", "--csv"), "spent_usd") == truth.undelivered
    listed = cli("payments", "--json").json["totals"]
    assert (Decimal(listed["settled"]), Decimal(listed["at_risk"])) == (truth.moved, truth.at_risk)
    assert guard.budgets()[0].spent == truth.spent


def test_the_console_agrees_with_the_chain(mixed_ledger):
    truth = mixed_ledger
    expected = {"spent": truth.spent, "settled": truth.moved, "at-risk": truth.at_risk}
    expected |= {"not-delivered": truth.undelivered, "testnets": truth.testnet}

    def dollars(view, name, **query):
        return Decimal(console.figure(view, name, **query).removeprefix("$"))

    def column(words):
        return sum(map(Decimal, re.findall(r"\$([\d.]+)", words)))

    with visit(truth.guard) as console:
        for period in ("7d", "30d", "12mo"):
            assert {name: dollars("spend", name, period=period) for name in expected} == expected
        for host, moved in truth.moved_by_host.items():
            assert dollars("seller", "settled", host=host) == moved
        words, page = console.words("spend"), console.view("spend")
        last_cells = re.findall(r'data-label="Spent".*', console.view("sellers"))
    _, sellers, agents, _ = re.split("Top sellers|Top agents|Refused or held", words)
    assert column(sellers) == column(agents) == column("".join(last_cells)) == truth.spent
    assert f"Rolling day ${truth.spent} of" in words
    assert f"${truth.moved} settled, and ${truth.at_risk} at risk." in page  # the chart's bars
