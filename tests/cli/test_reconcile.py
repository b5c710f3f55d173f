import json
import re
from pathlib import Path

import pytest

from guard402.model.errors import InputError
from guard402.reports.report_keys import verify_report
from tests.fixtures import on_both_stores
from tests.records import record

STEP = {"id": "draft", "task_key": "write", "amount": "0.25", "currency": "USD"}
ADDRESS = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
PAID = {"network": "solana", "asset": ADDRESS, "payer": ADDRESS, "pay_to": ADDRESS, "amount": "1"}
SHEET = {"source": "PS-3", "unit_prices": {"input": "1"}}


@pytest.fixture
def reconcile(cli, tmp_path):
    def run(document, *options):
        text = document if isinstance(document, str) else json.dumps(document)
        (tmp_path / "record.json").write_text(text, "utf-8")
        return cli("reconcile", tmp_path / "record.json", *options)

    return run


@pytest.mark.parametrize(
    ("total", "verdict", "code"),
    [
        ({"USD": "0.25"}, "Passed: the steps add up to the declared total.", 0),
        ({"USD": "0.26"}, "Failed: the steps do not add up to the declared total.", 1),
        (None, "Undetermined: the record declares no total to check.", 3),
    ],
)
def test_the_exit_code_follows_the_result_except_in_a_precheck(reconcile, total, verdict, code):
    document = record(STEP, declared_total=total)
    outcome = reconcile(document)
    assert (outcome.code, outcome.out.splitlines()[1]) == (code, verdict)
    assert reconcile(document, "--precheck").code == 0
    checked = reconcile(document, "--precheck", "--json").json
    assert checked["factors"]["F6"]["assessable"] == (total is not None)
    assert checked["pricing"]["states"]["UNMETERED"] == 1


@pytest.mark.parametrize(
    ("fault", "field"),
    [
        ({"amount": "1,5"}, "amount"),
        ({"amount": "-1"}, "amount"),
        ({"amount": True}, "amount"),
        ({"amount": float("nan")}, "amount"),
        ({"amout": "1"}, "amout"),
        ({"currency": None}, "currency"),
        ({"task_key": "\ud800"}, "task_key"),
        ({"started_at": "2026-01-01T09:00:00"}, "started_at"),
        ({"started_at": 20260101}, "started_at"),
        ({"started_at": "2026-01-02T09:00:00Z", "ended_at": "2026-01-01T09:00:00Z"}, "ended_at"),
        ({"usage": {"input": "many"}}, "usage.input"),
        ({"usage": {"output": 1}, "price": SHEET}, "price.unit_prices"),
        ({"price": {"source": "PS-9"}}, "price.source"),
        ({"settlement": PAID | {"amount": "0.25"}}, "settlement.amount"),
        ({"settlement": PAID | {"transaction": "0x12"}}, "settlement.transaction"),
        ({"settlement": PAID | {"payer": "me"}}, "settlement.payer"),
        ({"allocation": {"key": "K5", "targets": ["a"]}}, "allocation: weights"),
    ],
)
def test_a_malformed_record_names_the_step_and_the_field(reconcile, fault, field):
    outcome = reconcile(record(STEP, STEP | {"id": "second"} | fault), "--precheck")
    assert outcome.code == 2
    assert f'steps[1] ("second"): {field}' in outcome.err


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (record(STEP, STEP), 'steps[1] ("draft"): id: steps[0] has the same id'),
        (record(STEP, 7), "steps[1]: this must be a JSON object"),
        (record(*[{}] * 50), "And 30 more."),
        (record(declared_total={"usd": 1, "USD": 2}), "declared_total: it names a currency twice"),
        (json.dumps(record(STEP)).replace('"amount"', '"amount": 9, "amount"'), '"amount" twice'),
        (json.dumps(record(STEP)).replace('"0.25"', "1e999999999"), "amount"),
        ("{", "not JSON"),
        ([], '"format" must be'),
    ],
    ids=range(8),
)
def test_other_faults_name_their_cause(reconcile, document, words):
    outcome = reconcile(document, "--json")
    assert outcome.code == 2 and words in outcome.json["error"]["message"]


def test_the_way_that_a_record_is_saved_does_not_change_its_report(reconcile):
    loose = STEP | {"amount": 0.25, "currency": " usd "}
    untidy = "\ufeff" + json.dumps(record(loose), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert reconcile(untidy, "--precheck").out == reconcile(record(STEP), "--precheck").out


@pytest.mark.parametrize(("declared", "gap"), [("0.26", "0.01 USD less"), ("0.2", "0.05 USD more")])
def test_a_total_that_does_not_hold_says_by_how_much(reconcile, declared, gap):
    out = reconcile(record(STEP, declared_total={"USD": declared})).out
    assert out.splitlines()[2].startswith(f"The steps come to {gap} than the ")


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"description": "GET https://API.example.com:8443/a"}, "api.example.com:8443"),
        ({"description": "https://bank.example@shop.example/"}, "shop.example"),
        ({"description": "CALL mcp://weather/forecast"}, "weather"),
        ({"description": "see https://a.example", "settlement": PAID}, ADDRESS),
        ({"started_at": "2026-01-01T00:30:00+02:00"}, "2025-12-31 22:30"),
        ({"ended_at": "2026-01-01T09:00:00Z"}, "2026-01-01 09:00"),
        ({"started_at": "0001-01-01T00:00:00+05:00"}, "0001-01-01T00:00:00+05:00"),
        ({}, "write"),
    ],
)
def test_a_step_has_whatever_seller_and_date_its_record_gives(reconcile, fields, shown):
    out = reconcile(record(STEP | fields)).out
    assert re.search(r"(?m)^draft  +(.*?)  ", out)[1] == shown


def test_a_record_of_the_first_release_has_its_sellers_and_dates(cli, tmp_path):
    saved = Path(__file__).parents[1] / "release/0.1.0/record.json"
    out = cli("reconcile", saved, "--html", tmp_path / "page.html").out
    for text in (out, (tmp_path / "page.html").read_text("utf-8")):
        assert re.search("pay_6b2e429b607d251e7d826f38.*2026-12-25 10:16.*shop.test", text)


def test_empty_sections_are_left_out(reconcile, tmp_path):
    for steps, factors in (([], ["F6"]), ([STEP], ["F4", "F5", "F6"])):
        out = reconcile(record(*steps), "--html", tmp_path / "page.html").out
        page = (tmp_path / "page.html").read_text("utf-8")
        assert re.findall(r"\bF\d\b", out) == re.findall(r"<h2>(F\d)", page) == factors
        assert ("By task" in out, "Transactions" in page) == (bool(steps), False)


def test_task_keys_that_are_spelt_alike_are_pointed_out(reconcile):
    steps = STEP, STEP | {"id": "b", "task_key": "Write "}, STEP | {"id": "c", "task_key": "read"}
    assert 'count as separate tasks: "write", "Write ".' in reconcile(record(*steps)).out


def test_labels_stay_text_in_a_terminal_and_a_page(reconcile, tmp_path):
    label = "<img src=x>\x1b[2J\nHOLDS EXACTLY"
    document = record({"id": label, "task_key": label, "branch": label}, run_id=label)
    out = reconcile(document, "--html", tmp_path / "page.html").out
    assert "\x1b" not in out and "\nHOLDS EXACTLY" not in out
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<img" not in page and "&lt;img" in page


def test_a_signed_report_verifies_and_keeps_its_exit_code(reconcile):
    outcome = reconcile(record(STEP, declared_total={"USD": "1"}), "--sign")
    assert outcome.code == 1 and verify_report(outcome.json).valid


def test_added_steps_join_the_current_task_and_count_against_no_budget(guard, cli):
    run = guard.run("job-7", budget="0.01")
    with run.task("write"):
        first = run.add_step(amount=0.1, currency="USD", usage={"tokens": 900})
        run.add_step(amount="0.2", currency="USD", allocation={"key": "K1", "targets": ["a", "b"]})
    with pytest.raises(InputError, match="already"):
        run.add_step(id=first)
    with pytest.raises(InputError, match="currency"):
        run.add_step(amount=1)
    assert run.spent == 0
    report = cli("reconcile", "--run", "job-7", "--json").json
    assert {task["task_key"]: task["OPERATOR-ASSERTED"]["USD"] for task in report["tasks"]} == {
        "write": "0.10",
        "a": "0.10",
        "b": "0.10",
    }
    assert cli("reconcile", "--run", "job-7", "--total", "usd=0.30").code == 0
    assert cli("reconcile", "--run", "job-7", "--total", "USD=0.31").code == 1


def test_an_exported_run_is_the_record_that_its_report_names(guard, cli, reconcile):
    guard.run("job-7").add_step(**STEP)
    exported = cli("reconcile", "--run", "job-7", "--export").out
    direct = cli("reconcile", "--run", "job-7", "--json").json
    assert reconcile(exported, "--json").json["record_sha256"] == direct["record_sha256"]


@pytest.mark.parametrize(
    "arguments",
    [(), ("--run", "no-such-run"), ("nowhere.json",), ("--schema", "--sign"), ("x", "--run", "y")],
)
def test_a_wrong_call_is_bad_input(cli, arguments):
    assert cli("reconcile", *arguments).code == 2


@on_both_stores
def test_steps_are_kept_in_order_and_by_run(guard):
    for run, step_id in (("job-7", "b"), ("job-8", "b"), ("job-7", "a")):
        guard.run(run).add_step(**STEP | {"id": step_id})
    with pytest.raises(InputError, match="already"):
        guard.run("job-7").add_step(id="a")
    assert guard.run("job-7").record()["steps"] == [STEP | {"id": "b"}, STEP | {"id": "a"}]
