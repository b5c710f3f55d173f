"""Payments are listed a page at a time."""

import json

import httpx
import pytest

from guard402 import payment_of
from guard402.store.selection import Selection
from tests.fixtures import on_both_stores
from tests.shop import URL


@pytest.fixture
def ids(guard, shop, monkeypatch):
    """Of seven payments, on pages of two. Each odd one failed, and the last three are in a run."""
    monkeypatch.setattr("guard402.store.ledger._PAGE_ROWS", 2)
    monkeypatch.setattr("guard402_cli.terminal._PAGE_ROWS", 2)
    paid = []
    for n in range(7):
        shop.answers = [httpx.Response(502 if n % 2 else 200)]
        response = shop.client(guard.run("job") if n > 3 else guard).get(f"{URL}?n={n}")
        paid.append(payment_of(response).id)
    return paid


@on_both_stores
def test_every_filter_holds_across_pages(guard, ids):
    def listed(**filters):
        return [payment.id for payment in guard.payments(**filters)]

    assert (listed(), listed(run="job"), listed(undelivered=True)) == (ids, ids[4:], ids[1::2])
    assert [listed(limit=n) for n in (0, 3, 7, 99)] == [[], ids[4:], ids, ids]
    assert listed(undelivered=True, limit=2) == ids[3::2]


@on_both_stores
def test_a_listing_that_is_left_half_read_holds_up_no_payment_and_gains_none(guard, shop, ids):
    listing = guard._books.payments(Selection())
    first = next(listing)
    shop.client(guard).get(URL)
    assert [payment.id for payment in (first, *listing)] == ids


def test_each_form_of_the_command_is_whole(cli, ids):
    as_json = cli("payments", "--json")
    assert as_json.out == json.dumps(as_json.json, indent=2) + "\n"
    assert [payment["id"] for payment in as_json.json["payments"]] == ids
    assert as_json.json["totals"] == {"settled": "0.00", "at_risk": "0.07"}
    for flags, separator in (([], " "), (["--csv"], ",")):
        lines = cli("payments", *flags).out.splitlines()
        assert [line.split(separator)[0] for line in lines[1:8]] == ids


def test_an_empty_listing_is_json_too(cli):
    outcome = cli("payments", "--json")
    assert (outcome.json["payments"], outcome.out) == (
        [],
        json.dumps(outcome.json, indent=2) + "\n",
    )
