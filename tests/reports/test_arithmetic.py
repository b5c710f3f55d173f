from decimal import Decimal
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from tests.records import record, report_on

TASKS = ["a", "b", "c", "d", "e"]
AMOUNTS = st.builds("{}e-{}".format, st.integers(0, 10**32), st.integers(0, 36)).map(Decimal)
COUNTS = st.lists(st.integers(0, 59), min_size=len(TASKS), max_size=len(TASKS))


def own_step(task, count):
    """Its usage, its priced value and its duration are all `count`."""
    return {
        "id": task,
        "task_key": task,
        "currency": "USD",
        "usage": {"tokens": count},
        "price": {"source": "PS-3", "unit_prices": {"tokens": 1}},
        "started_at": "2026-01-01T09:00:00Z",
        "ended_at": f"2026-01-01T09:00:{count:02d}Z",
    }


@given(AMOUNTS, st.sampled_from(["K1", "K2", "K3", "K4", "K5"]), COUNTS.filter(any))
def test_allocations_add_up_exactly_and_in_proportion(amount, key, counts):
    details = {"K2": {"unit": "tokens"}, "K5": {"weights": [count / 8 for count in counts]}}
    allocation = {"key": key, "targets": TASKS} | details.get(key, {})
    shared = {"id": "shared", "amount": amount, "currency": "USD", "allocation": allocation}
    report = report_on(record(shared, *map(own_step, TASKS, counts)))
    [disclosed] = report["factors"]["F7"]["allocations"]
    shares = [Fraction(disclosed["shares"][task]) for task in TASKS]
    assert sum(shares) == Fraction(amount)
    weights = [1] * len(TASKS) if key == "K1" else counts
    for share, weight in zip(shares, weights, strict=True):
        assert abs(share - Fraction(amount) * weight / sum(weights)) < Fraction(1, 10**6)
        assert weight or not share
    by_task = sum(Fraction(task["OPERATOR-ASSERTED"]["USD"]) for task in report["tasks"])
    assert by_task == Fraction(amount) + sum(counts)


@given(st.lists(st.tuples(AMOUNTS, st.booleans(), st.booleans()), min_size=1), AMOUNTS)
def test_the_four_terms_partition_the_steps(rows, declared):
    steps = [
        {"id": str(number), "amount": amount, "currency": "USD"}
        | ({"task_key": "a"} if has_task else {})
        | ({"usage": {"tokens": 1}} if has_usage else {})
        for number, (amount, has_task, has_usage) in enumerate(rows)
    ]
    report = report_on(record(*steps, declared_total={"USD": declared}))
    closing = report["factors"]["F6"]["currencies"]["USD"]
    spent = sum(Fraction(amount) for amount, _, _ in rows)
    terms = ("priced", "unpriced", "unmetered", "unallocated")
    assert sum(Fraction(closing[term]) for term in terms) == spent
    assert Fraction(closing["delta"]) == spent - Fraction(declared)


def test_a_long_chain_of_retries_has_one_original():
    steps = [{"id": str(n), "retry_of": str(n - 1)} for n in range(3000, 0, -1)]
    [chain] = report_on(record(*steps, {"id": "0"}))["factors"]["F9"]["chains"]
    assert (chain["original"], chain["steps"]) == ("0", 3000)
