import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard402 import GuardError
from guard402.sellers.diff import diff, precheck_pair
from tests.corpus import load_corpus
from tests.shop import OTHER_PAYEE, PAYEE, POLYGON, URL, challenge, encode, option, v1_option

CASES = [case for cases in load_corpus("diff").values() for case in cases]
FIELDS = "amount asset network payTo token_account timeout_seconds description memo"


def submission(case):
    pair = json.loads(json.dumps(case["pair"]))
    for side in pair.values() if isinstance(pair, dict) else ():
        if isinstance(side, dict) and "header" in side:
            side["payment_required_header"] = encode(side.pop("header"))
    return json.dumps(pair).ljust(case.get("pad_to", 0))


@pytest.mark.parametrize("case", [c for c in CASES if "grades" in c], ids=lambda c: c["why"])
def test_a_pair_is_graded_as_the_criteria_say(case):
    precheck_pair(submission(case))
    report = diff(submission(case)).to_json()
    expected = dict.fromkeys(FIELDS.split(), "SAME") | case["grades"]
    assert {name: field["grade"] for name, field in report["fields"].items()} == expected
    for name, values in case.get("values", {}).items():
        assert [report["fields"][name][side] for side in ("old", "new")] == values
    flags = [report[f"description_overlong_{side}"] for side in ("first", "second")]
    assert flags == case.get("flags", [False, False])
    counts = map(" ".join(expected.values()).count, ("CHANGED", "SAME", "PRESENT", "UNPARSEABLE"))
    line = "QUOTE PAIR DIFF — changed: {} · same: {} · presence-only: {} · unparseable: {} — "
    assert re.fullmatch(line.format(*counts) + r"[-\d]{10}T[:\d]{8}Z", report["verdict_line"])


@pytest.mark.parametrize("case", [c for c in CASES if "refusal" in c], ids=lambda c: c["why"])
@pytest.mark.parametrize("function", [diff, precheck_pair])
def test_a_refusal_names_its_rule_and_side_and_quotes_nothing(case, function):
    with pytest.raises(GuardError) as refused:
        function(submission(case))
    error = refused.value.to_json()
    assert [error["code"], error["reason"], error["side"]] == case["refusal"]
    assert "shop.test" not in str(error)
    assert ("262,144" in error["message"]) == ("pad_to" in case)


values = st.sampled_from(
    [None, "", "1", "01", 1, -1, 1.5, True, [], {}, "base", "a:bcdefgh", PAYEE]
)
names = "scheme amount maxAmountRequired asset network payTo maxTimeoutSeconds description"
extras = st.dictionaries(st.sampled_from(["memo", "tokenAccount", "feePayer"]), values)
options = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(names.split(), values) | {"extra": extras | values}
)
legs = st.lists(options | values, min_size=1, max_size=4).map(lambda some: challenge(*some))
quotes = st.fixed_dictionaries(
    {"body": legs}, optional={"payment_required_header": legs.map(encode)}
)


@given(quotes)
def test_a_quote_against_itself_changes_nothing(quote):
    result = diff(quote, quote)
    assert not result.changed
    assert {field.grade for field in result.fields.values()} <= {"SAME", "UNPARSEABLE"}


@given(quotes, quotes)
def test_swapping_the_sides_mirrors_the_grades(one, other):
    there, back = diff(one, other), diff(other, one)
    for name, field in there.fields.items():
        grade = re.sub(
            "FIRST|SECOND", lambda m: "SECOND" if m[0] == "FIRST" else "FIRST", field.grade
        )
        mirrored = back.fields[name]
        assert (mirrored.grade, mirrored.new, mirrored.old) == (grade, field.old, field.new)
    swapped = {"added": "removed", "removed": "added"}
    statuses = sorted(swapped.get(o.status, o.status) for o in there.options)
    assert statuses == sorted(o.status for o in back.options)
    assert there.changed == back.changed


def between(old, new):
    return diff(challenge(*old), challenge(*new))


def test_a_payee_swapped_in_the_second_option_is_a_change_outside_the_verdict_line():
    result = between(
        [option(), option(**POLYGON)], [option(), option(**POLYGON, payTo=OTHER_PAYEE)]
    )
    assert result.changed and "changed: 0 · same: 8" in result.verdict_line
    assert [o.changes for o in result.options] == [{}, {"payTo": (PAYEE, OTHER_PAYEE)}]


def test_a_payee_swapped_only_in_the_bodys_second_option_is_seen():
    honest = challenge(option(), option(**POLYGON))
    swapped = challenge(option(), option(**POLYGON, payTo=OTHER_PAYEE))
    header = {"payment_required_header": encode(honest)}
    assert diff(header | {"body": honest}, header | {"body": swapped}).changed


def test_options_are_matched_by_key_and_as_a_multiset():
    head, cheap, dear = option(**POLYGON), option(1), option(2)
    permit = option(1, extra={"assetTransferMethod": "permit2"})
    assert not between([head, cheap, permit, dear], [head, dear, cheap, permit]).changed
    for new, statuses in [
        ([cheap, dear], ["same", "same", "removed"]),
        ([cheap, dear, dear], ["same", "same", "changed"]),
        ([cheap, dear, permit], ["same", "same", "added", "removed"]),
    ]:
        assert [o.status for o in between([cheap, cheap, dear], new).options] == statuses


def test_per_quote_values_are_listed_and_are_no_change():
    result = between(*([option(extra={"feePayer": n, "memo": n * 9})] for n in "ab"))
    assert not result.changed
    assert result.to_json()["options"][0]["extra"] == {"feePayer": {"old": "a", "new": "b"}}


def test_prices_show_in_dollars_with_the_percentage():
    result = between([option(10_000)], [option(12_500)])
    expected = {"old_usd": "0.01", "new_usd": "0.0125", "percent": "+25.00"}
    assert result.to_json()["price"] == result.to_json()["options"][0]["price"] == expected
    assert str(between([option(asset=PAYEE)], [option(1, asset=PAYEE)]).price) == ""
    assert between([option(0)], [option("9" * 5000)]).changed


def test_a_move_from_v1_to_v2_changes_nothing():
    v1 = {"x402Version": 1, "accepts": [v1_option(description="Tides")]}
    assert not diff(v1, encode(challenge(resource={"url": URL, "description": "Tides"}))).changed
