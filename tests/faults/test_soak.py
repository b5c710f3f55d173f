"""Real processes are killed, cancelled and cut off, and no purchase is charged twice.

For a longer run that prints its counts:

    GUARD402_SOAK_SECONDS=120 .venv/bin/pytest -s tests/faults/test_soak.py -k no_purchase
"""

import os
from pprint import pformat

import pytest

from tests.faults.soak import BUYERS, LOSSES, Soak
from tests.fixtures import on_both_stores

SECONDS = float(os.environ.get("GUARD402_SOAK_SECONDS", "8"))


@on_both_stores
@pytest.mark.timeout(SECONDS + 180)
def test_no_purchase_is_charged_twice(store, tmp_path, request):
    postgres = request.getfixturevalue("postgres") if store.startswith("postgres") else None
    faults = {"paid calls killed", "paid calls cancelled", "cancelled mid-stream"}
    faults |= {f"answers {loss}" for loss in LOSSES}
    faults |= {"database crashes", "refused for the store"} if postgres else set()

    result = Soak(tmp_path, store, postgres).run(SECONDS, until=lambda seen: faults <= seen.keys())

    print(f"\n{result.purchases} purchases, {len(result.in_the_gap)} in the gap: {result.struck}")
    assert not result.charged_twice, pformat(result.charged_twice, width=400)
    assert faults <= result.struck.keys()


def test_a_kill_between_the_record_and_the_return_is_counted_as_the_gap(store, tmp_path):
    result = Soak(tmp_path, store).run(0, aims_at_the_gap=True)
    assert result.charged_twice == {}
    assert len(result.in_the_gap) >= BUYERS


def test_a_guard_that_forgets_its_purchases_is_caught(store, tmp_path):
    soak = Soak(tmp_path, store, retry_window=0.000_001)
    assert soak.run(0, until=lambda seen: seen["answers 502"] >= 3).charged_twice
