"""The stored totals equal a plain sum of the payments, whatever became of those."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from guard402.store import open_store
from guard402.store.postgres.importing import import_store
from tests.fixtures import on_both_stores
from tests.reports.ledgers import book, in_zone, plain_sums, purchase, reported

START = datetime(2026, 9, 29, tzinfo=UTC).timestamp()
# From START, Lord Howe moves its clocks by half an hour, and later the others by an hour.
ZONES = ("UTC", "Asia/Kathmandu", "America/St_Johns", "Australia/Lord_Howe", "Europe/Berlin")
HOSTS, AGENTS = ("a.test", "b.test", "c.test"), ("ann", "bob")


def a_time(rng):
    """Often on an edge of a day or a quarter, or a hair from it."""
    quarter = rng.choice([0, 1, 44, 73, 95, rng.randrange(96)])
    seconds = rng.choice([0, -0.001, -0.4, 0.6, rng.uniform(0, 900)])
    return round(
        START + rng.choice([0, 1, 2, 4, 5, 26, 33, 34]) * 86_400 + quarter * 900 + seconds, 3
    )


def a_fate(rng):
    flags = {name: rng.random() < 0.4 for name in ("delivered", "pending", "corroborated")}
    return flags | {"state": rng.choice(["exposed", "settled", "settled", "lapsed"])}


def a_purchase(rng):
    agent = rng.choice([None, *AGENTS])
    return purchase(
        *(a_time(rng), rng.choice([0, 1, 10_000, 10**15]), rng.choice(HOSTS)),
        agent=agent,
        run=rng.choice([None, "job", agent and f"{agent}\njob"]),
        task=rng.choice([None, "search", "100%'s ?"]),
        kind=rng.choice(["purchase", "purchase", "fee"]),
        testnet=rng.random() < 0.2,
        metered=rng.random() < 0.3,
        **a_fate(rng),
    )


def lived_in(guard, rng):
    """Books payments, and changes most of them, some many times. Gives them as they end up."""
    rows = [a_purchase(rng) for _ in range(80)]
    book(guard, *rows)
    for _ in range(4):
        changed = [row._replace(micros=rng.choice([row.micros, 7]), **a_fate(rng)) for row in rows]
        pairs = [(old, rng.choice([old, new])) for old, new in zip(rows, changed, strict=True)]
        rows = guard._store.write(lambda ledger, p=pairs: [ledger.payments.change(*x) for x in p])
    return rows


def check_reports(guard, rows, rng, zone):
    for by in ("day", "month", "host", "agent", "run", "task") * 5:
        since, until = (rng.choice([None, end, end]) for end in sorted([a_time(rng), a_time(rng)]))
        host, agent = (rng.choice([None, None, rng.choice(names)]) for names in (HOSTS, AGENTS))
        chosen = [
            row
            for row in rows
            if (since or 0) <= row.created_at < (until or 2**40)
            if host in (None, row.host) and agent in (None, row.agent)
        ]

        def key(row, by=by):
            day = datetime.fromtimestamp(row.created_at, ZoneInfo(zone)).date().isoformat()
            return {"day": day, "month": day[:7]}.get(by) or getattr(row, by)

        since, until = (end and datetime.fromtimestamp(end, UTC) for end in (since, until))
        filters = {"since": since, "until": until, "host": host, "agent": agent}
        with in_zone(zone):
            report = guard.spend(by, **filters)
        assert reported(report) == plain_sums(chosen, key), (by, filters)
        assert report.totals.spent == sum(row.spent for row in report.rows)
        limit = rng.choice([None, 3])
        listed = [payment.id for payment in guard.payments(**filters, limit=limit)]
        assert listed == [row.id for row in chosen][-(limit or len(rows)) :]


@pytest.mark.slow
@on_both_stores
@pytest.mark.parametrize("seed", range(len(ZONES)))
def test_every_report_equals_a_plain_sum(guard, seed):
    rng = random.Random(seed)
    check_reports(guard, lived_in(guard, rng), rng, ZONES[seed])


@on_both_stores
def test_each_hosts_budget_equals_a_plain_sum(make_guard, clock):
    rng, guard = random.Random(0), make_guard(per_host="1")
    rows = [
        a_purchase(rng)._replace(created_at=(at := clock() - hours * 3600), expires_at=at + 60)
        for hours in (1, 23, 25) * 20
    ]
    # A fast clock dated this one, and it has counted for its whole day since that was seen.
    misdated = purchase(clock() + 30 * 86_400, host="a.test", misdated_at=clock() - 3 * 86_400)
    book(guard, *rows, misdated)
    recent = [row for row in rows if row.created_at > clock() - 86_400]
    names = ("spent", "settled", "at_risk", "open_ceilings")
    expected = plain_sums(recent, lambda row: f"host {row.host}")
    assert {
        (row.testnet, row.name): [getattr(row, name) for name in names]
        for row in guard.budgets()
        if row.name != "day" and row.spent
    } == {key: [sums[name] for name in names] for key, sums in expected.items() if sums["spent"]}


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_imported_payments_add_to_the_fleets_own_once(make_guard, store, tmp_path):
    rng, file = random.Random(0), tmp_path / "own.sqlite3"
    fleet, alone = make_guard(), make_guard(store=file)
    rows = lived_in(fleet, rng)
    for _ in range(2):  # The second import meets the first one's payments again.
        rows += lived_in(alone, rng)
        import_store(file, open_store(store))
    check_reports(fleet, rows, rng, "Asia/Kolkata")
