"""The states of a payment, and every change that the flow makes to its row."""

import json
from enum import Enum
from typing import cast

from guard402.model.addresses import canonical_address
from guard402.model.encoding import dump_json
from guard402.model.money import to_micros
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import CLOCK_SLACK_SECONDS, Purchase, State
from guard402.purchase.ports import ChainOutcome


class Standing(Enum):
    """What is known of a payment's money. Each value is a row's `state` and `confirmed`."""

    EXPOSED = ("exposed", False)  # signed and sent, so it may be cashed
    REPORTED = ("settled", False)  # the seller's receipt says that it was
    SETTLED = ("settled", True)  # the chain shows that it was
    LAPSED = ("lapsed", True)  # it can never be cashed, so it counts against no budget


class Event(Enum):
    RECEIPT = "a receipt of success"
    LANDED = "the chain shows it cashed"
    DEAD = "the chain shows it dead"
    NEVER_SENT = "it never left this process"
    SIGNED = "it is signed again"


# Any other event leaves a payment as it is. docs/explanation/architecture.md draws this table.
TRANSITIONS = {
    (Standing.EXPOSED, Event.RECEIPT): Standing.REPORTED,
    (Standing.EXPOSED, Event.LANDED): Standing.SETTLED,
    (Standing.EXPOSED, Event.DEAD): Standing.LAPSED,
    (Standing.EXPOSED, Event.NEVER_SENT): Standing.LAPSED,
    (Standing.REPORTED, Event.LANDED): Standing.SETTLED,
    (Standing.REPORTED, Event.DEAD): Standing.LAPSED,
    (Standing.LAPSED, Event.LANDED): Standing.SETTLED,
    (Standing.LAPSED, Event.SIGNED): Standing.EXPOSED,
}


def standing(purchase: Purchase) -> Standing:
    return Standing((purchase.state, bool(purchase.confirmed)))


def after(purchase: Purchase, event: Event) -> Purchase:
    before = standing(purchase)
    state, confirmed = TRANSITIONS.get((before, event), before).value
    return purchase._replace(state=cast(State, state), confirmed=confirmed)


# A new signature


def signed_again(earlier: Purchase, signed: Purchase) -> Purchase:
    """`earlier` with one more signature. `signed` is the row that this signature would be alone."""
    terms = json.loads(earlier.signed_terms)
    terms += [entry for entry in json.loads(signed.signed_terms) if entry not in terms]
    latest = ("nonce", "credentials", "offer", "dialect", "header", "valid_until", "memo")
    purchase = after(earlier, Event.SIGNED)._replace(
        signatures=earlier.signatures + 1,
        signed_terms=dump_json(terms),
        **{name: getattr(signed, name) for name in latest},
    )
    if earlier.corroborated:
        return purchase  # The nonce is used, so the charge cannot change.
    if earlier.state == "lapsed" or int(signed.amount) >= int(earlier.amount):
        purchase = purchase._replace(
            amount=signed.amount, micros=signed.micros, pay_to=signed.pay_to
        )
    return purchase._replace(expires_at=max(earlier.expires_at, signed.valid_until))


# The calls that own it, one at a time


def taken_over(purchase: Purchase, lease_id: str, now: float) -> Purchase:
    if purchase.owner is not None:
        # Nobody saw how or when a dead owner's attempt ended, so it counts as failing now.
        purchase = purchase._replace(ended_at=now, pending=False)
    return _not_in_the_future(purchase, now)._replace(owner=lease_id)


def _not_in_the_future(purchase: Purchase, now: float) -> Purchase:
    """After the clock is set back, a purchase's windows start again from now."""
    purchase = purchase._replace(
        ended_at=purchase.ended_at and min(purchase.ended_at, now),
        first_ended_at=purchase.first_ended_at and min(purchase.first_ended_at, now),
        accepted_at=purchase.accepted_at and min(purchase.accepted_at, now),
    )
    if purchase.created_at > now + CLOCK_SLACK_SECONDS and purchase.misdated_at is None:
        return purchase._replace(misdated_at=now)
    return purchase


def disowned(purchase: Purchase, lease_id: str) -> Purchase:
    return purchase._replace(owner=None) if purchase.owner == lease_id else purchase


def answered(
    purchase: Purchase, status: int, reason: str | None, receipt_says: bool, transaction: str
) -> Purchase:
    """With the seller's answer. `receipt_says` is whether it came with a receipt of success."""
    purchase = purchase._replace(http_status=status, seller_reason=reason)
    if transaction and not purchase.confirmed:
        purchase = purchase._replace(tx=transaction)
    return after(purchase, Event.RECEIPT) if receipt_says else purchase


def ended(purchase: Purchase, now: float, *, extends_window: bool) -> Purchase:
    ended_at = now if extends_window else purchase.ended_at or now
    return purchase._replace(ended_at=ended_at, first_ended_at=purchase.first_ended_at or now)


def delivered(purchase: Purchase) -> Purchase:
    return purchase._replace(delivered=True, pending=False)


def accepted(purchase: Purchase, now: float) -> Purchase:
    """The seller says that it is at work, so nothing is delivered yet and nothing has failed."""
    return purchase._replace(pending=True, failed=False, accepted_at=purchase.accepted_at or now)


def undelivered(purchase: Purchase, *, by_sellers_fault: bool, take_back: bool) -> Purchase:
    """`take_back` undoes a delivery that this same call recorded."""
    return purchase._replace(
        delivered=purchase.delivered and not take_back,
        failed=purchase.failed or by_sellers_fault,
        pending=False,
    )


def closed_for_rebuy(purchase: Purchase, now: float) -> Purchase:
    return purchase._replace(closed_at=now)


# The chain's word


def apply_chain_outcome(
    ledger: Ledger, seen: Purchase, shown: ChainOutcome, own_lease: str | None = None
) -> Purchase:
    """Records what the chain showed. `seen` is the purchase as it was before the chain was read."""
    current = ledger.payments.get(seen.id)
    if shown.outcome == "landed":
        changed = _landed(current, shown)
    elif shown.outcome == "dead" and _may_lapse(ledger, seen, current, own_lease):
        changed = after(current, Event.DEAD)._replace(tx=None)
    else:
        return current
    return ledger.payments.change(current, changed)


def _landed(purchase: Purchase, shown: ChainOutcome) -> Purchase:
    settled = after(purchase, Event.LANDED)._replace(tx=shown.transaction)
    amount, pay_to = shown.amount, shown.pay_to or ""
    # An RPC is untrusted too. It may only pick one of the terms that we signed, and it takes two
    # RPCs to lower what counts.
    if amount is None or not _was_signed_for(purchase, amount, canonical_address(pay_to)):
        return settled
    if amount < int(purchase.amount) and not shown.corroborated:
        return settled
    same_payee = canonical_address(pay_to) == canonical_address(purchase.pay_to)
    return settled._replace(
        amount=str(amount),
        micros=to_micros(amount, purchase.decimals),
        pay_to=purchase.pay_to if same_payee else pay_to,
        corroborated=purchase.corroborated or shown.corroborated,
    )


def _was_signed_for(purchase: Purchase, amount: int, payee: str) -> bool:
    signed = [most for most, to in purchase.terms if to == payee]
    return 0 < amount <= max(signed, default=0) if purchase.metered else amount in signed


def _may_lapse(ledger: Ledger, seen: Purchase, current: Purchase, own_lease: str | None) -> bool:
    if current.signatures != seen.signatures:
        return False  # The chain was not asked about the newest one.
    if (standing(current), Event.DEAD) not in TRANSITIONS:
        return False
    return current.owner in (None, own_lease) or not ledger.is_alive(str(current.owner))
