import json
import re
from pathlib import Path

import jsonschema_rs
import pytest

from guard402.reports.reconcile.record import record_schema
from guard402.reports.report_keys import sign_report, verify_report
from guard402_cli.reconciliation import layout, sections
from tests.corpus import load_corpus
from tests.records import report_on

ROOT = Path(__file__).parents[2]
CASES = load_corpus("reconcile")
PUBLISHED = json.loads((ROOT / "docs/run-record.schema.json").read_bytes())


def cut_to(expected, actual):
    """`actual` with only the members that a case names. An empty object must be empty."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected:
        return {name: cut_to(part, actual[name]) for name, part in expected.items()}
    if isinstance(expected, list) and len(expected) == len(actual):
        return list(map(cut_to, expected, actual))
    return actual


def changed(value):
    """Every document that differs from `value` in one value, member or item."""
    yield 0 if value is None else None
    if isinstance(value, dict):
        yield value | {"added": 1}
        for name, part in value.items():
            yield {key: item for key, item in value.items() if key != name}
            yield from (value | {name: other} for other in changed(part))
    elif isinstance(value, list):
        yield [*value, 1]
        for at, part in enumerate(value):
            yield from ([*value[:at], other, *value[at + 1 :]] for other in changed(part))
    elif value is not None:
        yield value + ("0" if isinstance(value, str) else 1)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_case_gives_the_figures_that_the_criteria_do(case, capsys):
    report = report_on(case["record"], case["chain"])
    assert cut_to(case["expected"], report) == case["expected"], case["why"]
    assert jsonschema_rs.is_valid(PUBLISHED, case["record"])
    outline = sections.of_report(report)
    layout.show_text(outline)
    for text in (" ".join(capsys.readouterr().out.split()), layout.as_page(outline)):
        assert report["result"] in text
        assert "does not prove that the task caused the payment" in text


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_report_explains_every_code_that_it_uses(case):
    page = layout.as_page(sections.of_report(report_on(case["record"], case["chain"])))
    body, _, rest = page.partition("<main>")[2].partition("What the codes mean")
    words = re.sub(r"<[^>]*>", " ", body)
    codes = set(re.findall(r"(?<![\w-])(?:[SK]\d|PS-\d|[A-Z][A-Z3-]{5,})(?![\w-])", words))
    codes -= {"EXACTLY", "CANNOT", "USDC-TEST"}  # parts of longer codes, and a currency
    assert codes <= set(re.findall("<dt>(.*?)</dt>", rest))
    assert len(re.findall(r"<h2>F\d .*\n<p class=.dim.>\w", body)) == body.count("<h2>F")


def test_the_published_schema_is_current():
    assert record_schema() == PUBLISHED, "guard402 reconcile --schema > docs/run-record.schema.json"


def test_changing_any_value_of_a_signed_report_fails_verification():
    case = CASES["f5-binding"]
    signed = sign_report(report_on(case["record"], case["chain"]))
    assert verify_report(signed).valid
    forgeries = list(filter(None, changed(signed)))
    assert len(forgeries) > 500
    assert not [forgery for forgery in forgeries if verify_report(forgery).valid]
