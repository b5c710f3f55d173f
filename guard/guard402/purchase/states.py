"""Moves a payment to `settled` or `lapsed` on the chain's word."""

from guard402.model.addresses import canonical_address
from guard402.model.money import to_micros
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import ChainOutcome


def apply_chain_outcome(
    ledger: Ledger, seen: Purchase, landing: ChainOutcome, own_lease: str | None = None
) -> Purchase:
    """`seen` is the purchase as it was before the chain was read."""
    current = ledger.payments.get(seen.id)
    if landing.outcome == "landed":
        changed = _landed(current, landing)
    elif landing.outcome == "dead" and _may_lapse(ledger, seen, current, own_lease):
        changed = current._replace(state="lapsed", confirmed=True, tx=None)
    else:
        return current
    ledger.payments.change(current, changed)
    return changed


def _landed(purchase: Purchase, landing: ChainOutcome) -> Purchase:
    settled = purchase._replace(state="settled", confirmed=True, tx=landing.transaction)
    amount, pay_to = landing.amount, landing.pay_to or ""
    # An RPC is untrusted too: it may only pick one of the terms that we signed.
    if amount is None or (amount, canonical_address(pay_to)) not in purchase.terms:
        return settled
    same_payee = canonical_address(pay_to) == canonical_address(purchase.pay_to)
    return settled._replace(
        amount=str(amount),
        micros=to_micros(amount, purchase.decimals),
        pay_to=purchase.pay_to if same_payee else pay_to,
    )


def _may_lapse(ledger: Ledger, seen: Purchase, current: Purchase, own_lease: str | None) -> bool:
    if current.signatures != seen.signatures:
        return False  # The chain was not asked about the newest one.
    if current.state == "settled" and current.confirmed:
        return False
    return current.owner in (None, own_lease) or not ledger.is_alive(str(current.owner))
