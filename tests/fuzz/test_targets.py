"""The fuzz targets keep working, and reach what they are for. This needs no atheris."""

import json
from random import Random

import pytest

from fuzz.cases import as_bytes, as_text
from fuzz.driver import TARGETS, load_target, outcome, target_words
from fuzz.mutation import Mutator

REACHED = {
    "captures": {"changed", "same"},
    "challenges": {"payable", "unpayable", "bought"},
    "gateway_requests": {"http", "https", "tunnel", "wrong_host", "no_token", "origin_refused"},
    "payment_headers": {"exact-permit2", "upto", "usual"},
    "permit2_calldata": {"settlement", "no settlement"},
    "permit2_logs": {"settled_onchain", "authorization_canceled", "expired_unused", "allowance"},
    "records": {"passed", "failed", "undetermined", "valid"},
    "rpc_answers": {"settled_onchain", "expired_unused", "Found", "Absent", "balance"},
    "service_answers": {"yes", "yes for a fee", "no", "note", "valid", "HOLDS EXACTLY"},
    "sign_ins": {"signed", "passed over, then no-options", "refused, then payee-denied"},
    "wallet_answers": {"deployed", "undeployed", "blamed", "approved"},
}


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_get_through_the_parser(name):
    target = load_target(name)
    assert {outcome(target, seed) for seed in target.seeds()} >= REACHED[name]


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_seeds_raise_only_our_own_errors(name):
    target, random = load_target(name), Random(402)
    seeds = target.seeds()
    mutator = Mutator(seeds, target_words(target), lambda data: data[::-1])
    outcomes = set()
    for _ in range(40):
        case = json.loads(json.dumps(random.choice(seeds)))
        mutator.mutate(case, random)
        outcomes.add(outcome(target, case))
    assert outcomes - {outcome(target, seed) for seed in seeds}, "no mutation changed an outcome"


@pytest.mark.parametrize("expand", [as_text, as_bytes])
def test_a_hugely_negative_count_is_a_small_case(expand):
    assert len(expand({"$times": -(10**30), "of": "x"})) <= 3
