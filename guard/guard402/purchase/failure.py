"""Explains a 402 that answers a payment: whether money moved, and what to do next."""

from typing import Any

from guard402.protocol.clock import iso
from guard402.protocol.money import format_dollars
from guard402.protocol.networks import network_name
from guard402.purchase.errors import PaymentFailed
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Answer

RETRY_IS_SAFE = (
    "Repeating the request is safe while the purchase is open: it is charged once at most."
)


def payment_failed(purchase: Purchase, seller: str, answer: Answer[Any]) -> PaymentFailed:
    code, money, fix = _diagnose(purchase, answer)
    said = f' It says: "{purchase.seller_reason}".' if purchase.seller_reason else ""
    message = (
        f"{seller} answered the payment {purchase.id} of "
        f"{format_dollars(purchase.micros)} with a 402 ({code}).{said}\n{money}"
    )
    return PaymentFailed(code, message, fix, purchase.to_payment(), answer.response)


def _diagnose(purchase: Purchase, answer: Answer[Any]) -> tuple[str, str, str]:
    """A code, whether money moved, and what to do next."""
    reason = (purchase.seller_reason or "").lower()
    status = f"To see what the chain shows: guard402 status {purchase.id}"
    if purchase.state == "lapsed":
        money = "No money moved: the chain shows that this payment can never be cashed."
        return "payment_rejected", money, "To pay with a new nonce, send a new Idempotency-Key."
    if purchase.state == "settled" or "nonce_already_used" in reason:
        return (
            "paid_not_delivered",
            f"The money has moved{'' if purchase.confirmed else ', the seller says'}, "
            "and no content came.",
            "For the evidence to ask for a refund: guard402 payments --undelivered\n"
            "To pay a second time on purpose, send a new Idempotency-Key.",
        )
    cashable = f"It holds a signature that is good until {iso(purchase.expires_at)}."
    if "insufficient_balance" in reason or "insufficient_funds" in reason:
        fix = (
            f"The wallet is short. Send {purchase.symbol} on {network_name(purchase.network)} to "
            f"{purchase.payer}, then repeat the request."
        )
        return "insufficient_funds", f"No money moved, the seller says. {cashable}", fix
    if answer.receipt is not None:
        return "settlement_failed", "Money may have moved, or may yet.", f"{RETRY_IS_SAFE} {status}"
    return (
        "payment_rejected",
        f"Money may have moved to the seller, or may yet. {cashable}",
        f"{RETRY_IS_SAFE} {status}",
    )
