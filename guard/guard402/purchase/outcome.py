"""How an attempt ended, and what that makes of its purchase."""

from dataclasses import dataclass
from typing import Literal

from guard402.model.rejections import Cause
from guard402.model.request import RequestFacts
from guard402.purchase import states
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import Purchase

# What a client's adapter reports.
#   delivered:   the caller was handed the answer.
#   failed:      the seller, or the way to it, gave an error.
#   interrupted: the caller's own side stopped first, by a cancellation for example.
#   never sent:  no byte of the payment left this process.
Ending = Literal["delivered", "failed", "interrupted", "never sent"]


@dataclass(frozen=True, slots=True)
class SellersWord:
    """What is kept of the answer to a payment. It holds none of the request's secrets."""

    status: int
    reason: str | None
    cause: Cause  # what all of that reason means, before it was cut short
    has_receipt: bool
    says_settled: bool
    transaction: str


@dataclass(frozen=True, slots=True)
class Sending:
    """What is known of an attempt before it is sent."""

    request: RequestFacts
    lease_id: str
    header: str
    is_retry: bool  # an earlier attempt at this purchase was sent, and may have been cashed
    rebuys_allowed: int
    retry_window: float


def after_attempt(
    ledger: Ledger,
    purchase: Purchase,
    sending: Sending,
    ending: Ending,
    word: SellersWord | None,
    *,
    take_back: bool,
) -> Purchase:
    """The purchase once this attempt is over. `take_back` is for one that was first delivered."""
    # A lease can be lost with its connection, and another call may have taken over since.
    is_owner = purchase.owner == sending.lease_id
    purchase = states.disowned(purchase, sending.lease_id)
    if ending == "never sent":
        is_only_signature = is_owner and not sending.is_retry and purchase.header == sending.header
        purchase = states.ended(purchase, ledger.now, extends_window=False)
        return states.after(purchase, states.Event.NEVER_SENT) if is_only_signature else purchase

    if is_accepted(word) and purchase.delivered and purchase.http_status != 202:
        # A later poll got the content, so it no longer matters how this call's 202 ends.
        # A delivery that was only inferred below keeps the status 202, and can be taken back.
        return purchase

    is_rejected = sending.is_retry and word is not None and word.status in (402, 409)
    if is_rejected and is_owner and purchase.pending and word and not word.has_receipt:
        # The seller takes no more polls on this payment, so its 202 was the whole answer.
        return states.delivered(purchase)
    # If a rejection restarted the window, a loop of retries would keep the purchase open for ever.
    purchase = states.ended(with_word(purchase, word), ledger.now, extends_window=not is_rejected)
    if ending == "delivered":
        if is_accepted(word):
            return states.accepted(purchase, ledger.now) if is_owner else purchase
        return states.delivered(purchase)
    # A bare revert does not excuse the seller, though it often comes of a short wallet.
    is_short = word is not None and word.status == 402 and word.cause is Cause.WALLET_SHORT
    purchase = states.undelivered(
        purchase, by_sellers_fault=ending == "failed" and not is_short, take_back=take_back
    )
    if is_rejected and is_owner and not is_short and _may_rebuy(ledger, purchase, sending):
        return states.closed_for_rebuy(purchase, ledger.now)
    return purchase


def is_accepted(word: SellersWord | None) -> bool:
    """Whether the seller only says that it is at work, and has not taken the money yet."""
    return word is not None and word.status == 202 and not word.says_settled


def with_word(purchase: Purchase, word: SellersWord | None) -> Purchase:
    if word is None:
        return purchase
    return states.answered(purchase, word.status, word.reason, word.says_settled, word.transaction)


def _may_rebuy(ledger: Ledger, purchase: Purchase, sending: Sending) -> bool:
    if purchase.keyed or not sending.rebuys_allowed:
        return False
    return ledger.payments.take_rebuy(sending.request, sending.retry_window, sending.rebuys_allowed)
