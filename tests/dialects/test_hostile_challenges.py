"""Any JSON in any place of a challenge or a listing still gets a verdict."""

import copy
import json

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from guard402.sellers.check import check
from guard402.sellers.scan import scan
from tests import stalls
from tests.shop import challenge, encode, option, v1_option

stall = stalls.stall

FIELD = {"type": "string", "enum": ["a"], "required": True}
SHAPE = {"properties": {"q": {"type": "string", "pattern": "a"}}, "required": ["q"]}
PARTS = {
    "input": {"properties": {"queryParams": SHAPE}},
    "output": {"properties": {"example": SHAPE}},
}
INFO = {"input": {"type": "http", "method": "GET"}, "output": {"example": {"q": "a"}}}
V1 = {"input": {"method": "GET", "query": {"q": FIELD}}, "output": SHAPE | {"example": {"q": "a"}}}
SOUND = [
    challenge(
        option(validBefore=1),
        extensions={"bazaar": {"info": INFO, "schema": {"properties": PARTS}}},
    ),
    {"x402Version": 1, "accepts": [v1_option(outputSchema=V1)]},
]
ODD = [None, True, -1, 10**400, 1e308, "", "\ud800", "\0", "0001-01-01T00:00+23:00", [], [[]], {}]
ODD += [{"\ud800": 1}, {"$ref": "#"}]


def places(node, path=()):
    children = node.items() if type(node) is dict else enumerate(node) if type(node) is list else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(list(places(SOUND))), st.sampled_from(ODD))
@example((0, "extensions", "bazaar", "info", "output", "example"), {"\ud800": 1})
def test_an_odd_value_anywhere_gets_a_verdict(stall, path, value):
    node = documents = copy.deepcopy(SOUND)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    document = documents[path[0]]
    url = stall.answer("/data", 402, payment_required=encode(document)) + "?q=a"
    listed = (document if isinstance(document, dict) else {}) | {"resource": url}
    spot = check(url, claimed_price="0.01", allow_private=True).to_json()
    report = scan({"items": [listed]}, allow_private=True).to_json()
    assert json.loads(json.dumps(spot))["verdict"] in ("pay", "skip")
    assert json.loads(json.dumps(report))["results"][0]["preflight"]["status"] == 402
