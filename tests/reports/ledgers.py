"""Ledgers with made-up payments, and the plain sums that a report must equal."""

import os
import time
from collections import defaultdict
from contextlib import contextmanager
from decimal import Decimal

from guard402.purchase.payment import Purchase

AMOUNTS = ("payments", "spent", "settled", "at_risk", "open_ceilings", "undelivered", "fees")
_USUAL = dict.fromkeys(Purchase._fields[: Purchase._fields.index("state")], "") | {
    **dict.fromkeys(("fee_for", "agent", "run", "task", "allowance", "memo")),
    **dict.fromkeys(("keyed", "testnet", "metered"), False),
    **{"kind": "purchase", "method": "GET", "scheme": "exact-eip3009", "network": "eip155:8453"},
    **{"decimals": 6, "signatures": 1, "valid_until": 0},
}


def purchase(created_at, micros=10_000, host="shop.test", **fields):
    """A row of the ledger. Unless `fields` say otherwise, it is settled and delivered."""
    own = {"id": f"pay_{os.urandom(8).hex()}", "host": host, "url": f"https://{host}/data"}
    own |= {"created_at": created_at, "expires_at": created_at + 60}
    own |= {"micros": micros, "amount": str(micros), "signed_terms": f'[["{micros}", ""]]'}
    return Purchase(**_USUAL | own | {"state": "settled", "delivered": True} | fields)


def book(guard, *purchases):
    guard._store.write(lambda ledger: [ledger.payments.add(row) for row in purchases])


@contextmanager
def in_zone(name):
    before = os.environ.get("TZ")
    os.environ["TZ"] = name
    time.tzset()
    try:
        yield
    finally:
        os.environ.pop("TZ") if before is None else os.environ.update(TZ=before)
        time.tzset()


def plain_sums(purchases, key):
    """By (testnet, key(row)), each of AMOUNTS, as docs/reference/spending.md defines them."""
    sums = defaultdict(lambda: dict.fromkeys(AMOUNTS, 0))
    for row in purchases:
        if row.state == "lapsed":
            continue
        is_ceiling = row.metered and not row.corroborated
        names = ["spent", "at_risk" if is_ceiling or row.state == "exposed" else "settled"]
        names += ["open_ceilings"] * is_ceiling + ["fees"] * (row.kind == "fee")
        names += ["undelivered"] * (not row.delivered and not row.pending)
        group = sums[bool(row.testnet), key(row)]
        group["payments"] += 1
        for name in names:
            group[name] += Decimal(row.micros) / 10**6
    return dict(sums)


def reported(spending):
    """A report in the form of `plain_sums`."""
    return {
        (testnet, f"{row.agent}\n{row.key}" if row.agent else row.key): {
            name: getattr(row, name) for name in AMOUNTS
        }
        for testnet, rows in ((False, spending.rows), (True, spending.testnet_rows))
        for row in rows
        if row.payments
    }
