"""Keys that users' stores hold, so never edit a literal here.

Release 0.1.0 computed each, but for the fingerprints, which follow the form in
docs/explanation/pay-once.md.
"""

import json
from contextlib import closing

import pytest

from guard402.dialects.challenge import read_challenge
from guard402.model.probes import probe_key
from guard402.model.request import describe_request
from guard402.policy.drift.terms import terms_digest
from guard402.sellers.observation import Observation
from guard402.sellers.watch import Watcher
from guard402.store import store_at
from tests.shop import POLYGON, URL, challenge, encode, option

FORM = {"content-type": "application/x-www-form-urlencoded"}
MULTIPART = {"content-type": "multipart/form-data; boundary=x1"}
RPC_CALL = '{"jsonrpc": "2.0", "method": "m", "id": 7}'
ODD_OPTION = option(
    amount=None,
    maxTimeoutSeconds=None,
    scheme="it's",
    description='caf\u00e9 "\u2603"',
    extra={"memo": "order:12345678", "tokenAccount": "Acc"},
)


def challenge_of(*options):
    return read_challenge(encode(challenge(*options)), b"")


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ([option()], "0c3b4dcd8b534bb436aabc310f29439e"),
        ([option(20_000, **POLYGON), option()], "eb3f9d6fa28ff4f36c6392558d7f8797"),
        ([ODD_OPTION], "6a34ea47e20a2b2e97c3e5f24c325ee3"),
    ],
)
def test_the_digest_of_terms(options, stored):
    assert terms_digest(challenge_of(*options)) == stored


@pytest.mark.parametrize(
    ("method", "query", "headers", "body", "stored"),
    [
        ("GET", "", {}, "", "eb58e83b693f091f6feb1f900a4d5ad5"),
        ("GET", "?b=2&a=3&a=1", {}, "", "2b29983fcf576c2b2b4916a31a8e8764"),
        ("GET", "", {"range": "Bytes=0-9, 20-29"}, "", "562a32ea11d95ff837d4bc7e9365ae33"),
        ("POST", "", {}, '{"b": [1.50, true], "a": "é"}', "654b769aa3e36b6aad5fb7371fbbade4"),
        ("POST", "", {}, RPC_CALL, "68deecaa5065d58ed2e76fc7e9b47565"),
        ("POST", "", FORM, "b=2&a=1", "3cde44c5e4ba43fd815cf40b8236291a"),
        ("POST", "", MULTIPART, "--x1 part --x1--", "33671b9a755fe033f722f618502e1996"),
    ],
)
def test_the_fingerprint_of_a_request(method, query, headers, body, stored):
    assert describe_request(method, URL + query, headers, [body.encode()]).fingerprint == stored


def test_the_key_of_a_probe():
    post = describe_request("POST", f"{URL}/?b=2&a=1", {}, [b'{"q": 1}'])
    assert probe_key(describe_request("GET", URL)) == "6bbb43cf56b5f5dff65dd89badf25483"
    assert probe_key(post) == "386e33d7daecb8f4cc6cc099f6d58dbb"


@pytest.mark.parametrize(
    ("has_baseline", "stored"),
    [(False, "6499c601cb50353864857a9a14f1eed4"), (True, "5333defe241ebe93bcada0afa4453f5b")],
)
def test_the_row_of_a_watch(tmp_path, has_baseline, stored):
    baseline, path = tmp_path / "baseline.json", tmp_path / "store.sqlite3"
    baseline.write_text(json.dumps(challenge(option())))
    request = describe_request("GET", URL)
    seen = Observation(request, request, 402, challenge=challenge_of(option(), option(0)))
    with Watcher(store=path, baseline=baseline if has_baseline else None) as watcher:
        watcher._record(request, seen)

    with closing(store_at(path)) as store:
        sql = "SELECT request, state FROM watches"
        [(key, state)] = store.read(lambda ledger: ledger.transaction.query(sql, ()))
    assert key == stored
    released = ["capture", "price", "anchor", "payees", "failing", "told"]
    assert list(json.loads(state)) == [*released, "outage", "swings"]
    assert json.loads(state)["failing"] == [
        "amount ('exact', 'eip155:8453', '0x833589fcd6edb6e08f4c7c32d4f71b54bda02913', 'eip3009')"
    ]
