import base64
import json

import pytest

from guard402.policy.rules import all_rules
from guard402.schemes.registry import SCHEMES
from guard402.sellers.preflight import preflight
from tests.corpus import load_corpus

CASES = load_corpus("rules")


def capture(case):
    header = (
        json.dumps(case["header"]).ljust(case.get("pad_header_to", 0)) if "header" in case else ""
    )
    return {
        "method": "GET",
        "url": case["url"],
        "body": case.get("body"),
        "payment_required_header": base64.b64encode(header.encode()).decode(),
    }


@pytest.mark.parametrize("slug", [rule.RULE.slug for rule in all_rules(SCHEMES)])
def test_each_rule_has_a_case_that_passes_and_one_that_does_not(slug):
    statuses = {case["status"] for case in CASES[slug]}
    assert "PASS" in statuses
    assert statuses & {"FAIL", "INCONCLUSIVE"}


@pytest.mark.parametrize(
    ("slug", "case"),
    [
        pytest.param(slug, case, id=f"{slug}-{number}")
        for slug, cases in CASES.items()
        for number, case in enumerate(cases)
    ],
)
def test_a_case_gives_its_expected_finding_and_no_other_objection(slug, case):
    result = preflight(capture(case))
    also = ["specification"] if slug == "declaration" else []  # Both ask for the same fields.
    found = [(f.status, f.blocking) for f in result.findings if f.rule == slug]
    assert found == ([(case["status"], case["blocking"])] if case["status"] else []), case["why"]
    assert {f.rule for f in result.findings if f.status != "PASS"} <= {slug, *also}
    assert result.verdict == (case["status"] or "PASS")
    assert result.transport_would_pay != case["blocking"]
