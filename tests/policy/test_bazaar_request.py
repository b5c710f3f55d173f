import json
import subprocess
import sys

import pytest

from guard402 import PaymentRefused
from guard402.dialects.challenge import from_documents
from guard402.model.assets import AssetTable
from guard402.model.request import describe_request
from guard402.policy.rules import check_option
from guard402.schemes.registry import SCHEMES
from tests.shop import URL, challenge, option, v1_option

UPFRONT = {"name": "USD Coin", "version": "2", "paymentFlow": "upfront"}
COUNT = {"properties": {"n": {"type": "integer", "maximum": 30}}, "required": ["n"]}


def bazaar(method="GET", **parts):
    info = {"type": "http", "method": method} | ({"bodyType": "json"} if "body" in parts else {})
    schema = {"properties": {"input": {"properties": parts}}}
    return {"bazaar": {"info": {"input": info}, "schema": schema}}


def judge(document, method="GET", query="", body=None, content_type="application/json"):
    parsed = from_documents(document, None)
    content = [] if body is None else [body if type(body) is bytes else json.dumps(body).encode()]
    request = describe_request(method, f"{URL}?{query}", {"content-type": content_type}, content)
    findings = check_option(parsed, parsed.options[0], AssetTable(), request, SCHEMES)
    return next((finding for finding in findings if finding.rule == "bazaar-request"), None)


def judge_body(schema, body):
    return judge(challenge(extensions=bazaar("POST", body=schema)), "POST", body=body)


def v1(**declared):
    return {"x402Version": 1, "accepts": [v1_option(outputSchema={"input": declared})]}


def test_no_declaration_gives_no_finding():
    assert judge(challenge()) is None


@pytest.mark.parametrize(("method", "status"), [("GET", "PASS"), ("HEAD", "PASS"), ("PUT", "FAIL")])
def test_the_method_is_the_declared_one(method, status):
    assert judge(challenge(extensions=bazaar("GET")), method).status == status


@pytest.mark.parametrize(
    ("rules", "text", "status"),
    [
        ({"type": "integer"}, "v=14", "PASS"),
        ({"type": "integer"}, "v=014", "PASS"),
        ({"type": "integer"}, "v=1.5", "FAIL"),
        ({"type": "number", "minimum": 0}, "v=-1.5", "FAIL"),
        ({"type": "string", "maxLength": 2}, "v=14", "PASS"),
        ({"type": "boolean"}, "v=True", "PASS"),
        ({"enum": [1, 2]}, "v=2", "PASS"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "v=3", "PASS"),
        ({"anyOf": [{"type": "integer", "minimum": 5}, {"type": "string"}]}, "v=3", "PASS"),
        ({"type": "array", "items": {"type": "integer"}}, "v=1&v=2", "PASS"),
        ({"type": "array", "items": {"type": "integer"}}, "v=1,2", "PASS"),
        ({"type": "array", "items": {"type": "integer"}}, "v[]=1", "PASS"),
        ({"type": "array", "items": {"type": "integer"}}, "v=1,x", "FAIL"),
        ({"type": "string"}, "other=1", "FAIL"),
    ],
)
def test_query_text_is_read_as_the_declared_type(rules, text, status):
    schema = {"properties": {"v": rules}, "required": ["v"]}
    assert judge(challenge(extensions=bazaar(queryParams=schema)), query=text).status == status


@pytest.mark.parametrize(
    "rules",
    [
        {"type": "integer"},
        {"enum": ["a"]},
        {"const": "a"},
        {"pattern": "^a$"},
        {"maxLength": 2},
        {"not": {"type": "string"}},
        {"anyOf": [{"type": "null"}, {"type": "number"}]},
        False,
    ],
)
def test_a_message_names_the_field_and_never_its_value(rules):
    schema = {"properties": {"token": rules}}
    in_query = judge(challenge(extensions=bazaar(queryParams=schema)), query="token=hunter2")
    for finding in (in_query, judge_body(schema, {"token": "hunter2"})):
        assert finding.status == "FAIL"
        assert '"token"' in finding.message
        assert "hunter2" not in finding.message


def test_references_inside_a_pasted_model_are_followed():
    schema = {"$defs": {"Count": COUNT}, "properties": {"count": {"$ref": "#/$defs/Count"}}}
    assert judge_body(schema, {"count": {"n": 3}}).status == "PASS"
    assert '"count.n"' in judge_body(schema, {"count": {"n": 31}}).message


def test_a_body_that_is_not_json_fails_a_json_declaration():
    assert judge_body(COUNT, b"n=3").status == "FAIL"


def doubling(levels):
    twice = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(levels)}
    return {"$defs": twice | {f"d{levels}": {"type": "null"}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "https://schemas.test/body.json"},
        {"$ref": "file:///nowhere/body.json"},
        {"$ref": "#"},
        {"$defs": {"a": {"$ref": "#/$defs/a"}}, "$ref": "#/$defs/a"},
        doubling(40),
        {"pattern": "^(?=(a+)+$)"},
        {"pattern": "((a{1000}){1000}){1000}"},
        {"allOf": [{"pattern": f"a{n}"} for n in range(100)]},
        {"unevaluatedProperties": False},
        {"properties": ["n"]},
        {"allOf": 7},
        {"type": "text"},
        {"$ref": 7},
    ],
)
def test_a_schema_that_cannot_be_run_safely_is_inconclusive_and_never_blocks(schema):
    document = challenge(option(extra=UPFRONT), extensions=bazaar("POST", body=schema))
    finding = judge(document, "POST", body="a" * 50)
    assert (finding.status, finding.blocking) == ("INCONCLUSIVE", False)


def test_a_pattern_that_would_backtrack_for_ever_is_decided():
    assert judge_body({"pattern": "^(a+)+$"}, "a" * 5000 + "!").status == "FAIL"


def test_a_heavy_schema_is_not_run_on_a_large_body():
    schema = {"items": {"anyOf": [{"const": n} for n in range(2000)]}}
    assert judge_body(schema, [-1] * 100_000).status == "INCONCLUSIVE"


@pytest.mark.parametrize("alias", ["queryParams", "query_params", "query", "params"])
def test_v1_query_aliases(alias):
    document = v1(method="GET", **{alias: {"n": {"type": "number", "required": True}}})
    statuses = [judge(document, query=query).status for query in ("n=14", "n=x", "")]
    assert statuses == ["PASS", "FAIL", "FAIL"]


@pytest.mark.parametrize(
    "alias", ["bodyFields", "body_fields", "bodyParams", "body", "data", "properties"]
)
def test_v1_body_aliases(alias):
    document = v1(method="POST", **{alias: {"side": {"enum": ["buy"], "required": True}}})
    bodies = ({"side": "buy"}, {"side": "sell"}, {})
    assert [judge(document, "POST", body=b).status for b in bodies] == ["PASS", "FAIL", "FAIL"]


def test_v1_takes_a_flat_schema_a_form_and_mere_descriptions():
    flat = v1(method="POST", body_fields=COUNT | {"type": "object"})
    form = "application/x-www-form-urlencoded"
    assert judge(flat, "POST", body=b"n=3", content_type=form).status == "PASS"
    assert judge(flat, "POST", body={}).status == "FAIL"
    assert judge(v1(method="GET", queryParams={"mint": "The mint."})).status == "PASS"


def test_a_miss_is_paid_unless_the_seller_charges_up_front(guard, shop):
    shop.fields = {"extensions": bazaar(queryParams=COUNT)}
    client = shop.client(guard)
    assert client.get(URL).status_code == 200
    shop.sell(option(extra=UPFRONT))
    with pytest.raises(PaymentRefused) as refusal:
        client.get(URL)
    assert (refusal.value.code, len(shop.payments)) == ("bazaar-request", 1)
    assert client.get(URL, params={"n": 14}).status_code == 200


def test_the_validator_is_not_loaded_without_a_schema():
    script = (
        "import sys; from tests.policy.test_bazaar_request import *;"
        "assert judge(challenge(extensions=bazaar(queryParams={'type': 'object'})));"
        "assert judge(v1(query={'n': {'required': True}}));"
        "assert 'jsonschema_rs' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
