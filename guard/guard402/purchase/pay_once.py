"""One purchase, one charge: finds the earlier attempt that a request retries."""

from guard402.model import limits, reasons
from guard402.model.addresses import canonical_address
from guard402.model.digests import digest
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.policy.screening import Quote
from guard402.purchase import states
from guard402.purchase.ledger import Lease, Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import PaymentWriter

IDLE_WINDOWS = 4


def claim(
    ledger: Ledger, request: RequestFacts, lease: Lease, window: float
) -> Purchase | Finding | None:
    """Take over the purchase that this request retries. None means that it is a new one."""
    if request.idempotency_key:
        keyed = ledger.payments.with_key(request.identity)
        if keyed is None:
            return None
        conflict = _key_conflict(keyed, request, _in_flight(ledger, keyed))
        return conflict or _take(ledger, keyed, lease)
    # However long the first attempt took, a retry has one whole window after it.
    begun_after, ended_after = ledger.now - IDLE_WINDOWS * window, ledger.now - window
    for purchase in ledger.payments.undelivered(request.identity, begun_after, ended_after):
        if _within_window(purchase, ledger.now, window) and not _in_flight(ledger, purchase):
            return _take(ledger, purchase, lease)
    return None


def _in_flight(ledger: Ledger, purchase: Purchase) -> bool:
    return purchase.owner is not None and ledger.is_alive(purchase.owner)


def still_held(ledger: Ledger, payment_id: str | None, lease: Lease) -> Purchase | None:
    """The purchase that this call took over. It stays open however long the call waits."""
    if payment_id is None:
        return None
    purchase = ledger.payments.get(payment_id)
    return purchase if purchase.owner == lease.id and not purchase.delivered else None


def _key_conflict(purchase: Purchase, request: RequestFacts, in_flight: bool) -> Finding | None:
    if purchase.fingerprint != request.fingerprint:
        return reasons.KEY_REUSED.failed(
            f"its Idempotency-Key was used for a different request, in {purchase.id}"
        )
    if purchase.delivered:
        return reasons.KEY_DELIVERED.failed(
            f"its Idempotency-Key was already paid and delivered, in {purchase.id}"
        )
    if in_flight:
        return reasons.KEY_IN_FLIGHT.failed(
            f"another call with its Idempotency-Key is still waiting on {purchase.id}"
        )
    return None


def _within_window(purchase: Purchase, now: float, window: float) -> bool:
    # Nobody saw when a dead owner's attempt ended, so that is taken to be now.
    if purchase.owner is not None or purchase.ended_at is None:
        return True
    return now - purchase.ended_at < window


def _take(ledger: Ledger, purchase: Purchase, lease: Lease) -> Purchase:
    lease.take()
    taken = states.taken_over(purchase, lease.id, ledger.now)
    ledger.payments.change(purchase, taken)
    return taken


def give_back(ledger: Ledger, payment_id: str, lease: Lease) -> None:
    """Leave a purchase that was taken over but not sent, as it was found."""
    purchase = ledger.payments.get(payment_id)
    ledger.payments.change(purchase, states.disowned(purchase, lease.id))


def credentials_digest(request: RequestFacts, nonce: str) -> str:
    """Salted, so that the ledger is no help in guessing a weak password."""
    return digest(nonce, request.credentials) if request.credentials else ""


def can_resend(
    earlier: Purchase,
    request: RequestFacts,
    dialect: PaymentWriter,
    quotes: tuple[Quote, ...],
    now: float,
) -> bool:
    if earlier.credentials != credentials_digest(request, earlier.nonce):
        return False  # A seller that replays by payment would hand over another user's content.
    if earlier.state == "settled":
        return True  # No new signature can be cashed, but some sellers replay the answer.
    if earlier.state == "lapsed" or earlier.valid_until - now < limits.SHORTEST_VALIDITY_SECONDS:
        return False
    return any(dialect.offer_digest(quote.option) == earlier.offer for quote in quotes)


def shares_nonce(earlier: Purchase, quote: Quote, payer: str | None) -> bool:
    """Whether a signature for `quote` would exclude the earlier ones. Nonces are kept by these."""
    ours = quote.scheme, quote.asset.network, canonical_address(quote.asset.address), payer
    return ours == (
        earlier.scheme,
        earlier.network,
        canonical_address(earlier.asset),
        earlier.payer,
    )
