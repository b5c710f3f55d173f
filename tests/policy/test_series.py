"""Real endpoints at two times. `changes` was worked out by the data's own tooling."""

import json
from collections import Counter
from itertools import pairwise

import httpx

from guard402 import PaymentRefused
from guard402.sellers.diff import diff
from tests.shared import shared_rows


def pairs():
    for row in shared_rows("data/series.jsonl"):
        for pair, changes in zip(pairwise(row["captures"]), row["changes"], strict=True):
            yield *pair, set(changes)


def labels(result):
    found = set()
    for option in result.options:
        if option.status in ("added", "removed"):
            found.add(f"option {option.status}")
        found |= {"feePayer" if name == "feePayer" else "other extra" for name in option.extra}
        found |= {"payTo", "timeout"} & {name.removesuffix("_seconds") for name in option.changes}
        if "amount" in option.changes:
            old, new = map(float, option.changes["amount"])
            found.add("price up" if new > old else "price down")
    old, new = (
        {option.key.network for option in result.options if option.status != missing}
        for missing in ("added", "removed")
    )
    return found | ({"networks"} if old != new else set())


def test_each_pair_is_reported_in_agreement_with_its_changes():
    for first, second, changes in pairs():
        assert labels(diff(first, second)) == changes, second["id"]


def verdict(guard, capture):
    """What the transport makes of it. The mock never delivers, and no URL is requested."""
    header = capture["payment_required_header"]
    headers = {"PAYMENT-REQUIRED": header} if header else {}
    answer = httpx.Response(402, headers=headers, content=json.dumps(capture["body"]))
    client = guard.wrap(httpx.Client(transport=httpx.MockTransport(lambda _: answer)))
    try:
        client.request(capture["method"] or "GET", capture["url"])
    except PaymentRefused as refusal:
        return refusal.code
    return "pay"


def test_the_transport_holds_a_pair_only_for_a_change_that_it_has(make_guard, tmp_path):
    outcomes = Counter()
    for number, (first, second, changes) in enumerate(pair for pair in pairs() if pair[2]):
        store = tmp_path / f"{number}.sqlite3"
        with make_guard(check_only=True, per_payment=None, store=store) as guard:
            verdict(guard, first)
            outcome = verdict(guard, second)
        cause = {"price-rise": "price up", "payee-change": "payTo"}.get(outcome)
        assert cause is None or cause in changes, second["id"]
        outcomes[outcome] += 1
    assert outcomes["price-rise"] and outcomes["payee-change"]
