"""A payment that was sent and bought nothing: why, and what the user can do next."""

from dataclasses import dataclass
from typing import Any

from guard402.model.errors import GuardError
from guard402.model.money import format_dollars, held_micros
from guard402.model.networks import network_name
from guard402.model.rejections import COMPUTE_BUDGET_FIX, Cause
from guard402.model.times import iso
from guard402.purchase.payment import Payment, Purchase, cost_of
from guard402.purchase.ports import Answer


class PaymentFailed(GuardError):
    """The seller answered a payment with a 402. The message says whether money may have moved.

    Attributes:
        code: `payment_rejected`, `insufficient_funds`, `settlement_failed` or `paid_not_delivered`.
        payment: The payment that was sent.
        response: The seller's answer, with its body read.
    """

    def __init__(self, code: str, message: str, fix: str, payment: Payment, response: Any) -> None:
        super().__init__(code, message, fix)
        self.payment = payment
        self.response = response

    def to_json(self) -> dict[str, Any]:
        """Returns the error as JSON, with the `payment`."""
        return super().to_json() | {"payment": self.payment.to_json()}


def retry_advice(purchase: Purchase, open_until: float | None, may_rebuy: bool) -> str:
    """Says for how long a retry is safe, and what makes it pay again."""
    if purchase.keyed:
        return "Repeating the request with the same Idempotency-Key is charged once at most."
    when = f"before {iso(open_until)}" if open_until else "within retry_window"
    advice = f"Repeating the request unchanged {when} is safe: it is charged once at most."
    if may_rebuy:
        advice = f"Repeating the request unchanged {when} resends this payment."
        return f"{advice} If the seller rejects that, policy.rebuy pays again."
    return f"{advice} A later or a changed one pays again."


@dataclass(frozen=True, slots=True)
class Rejection:
    """What is known of why a payment bought nothing."""

    purchase: Purchase
    cause: Cause  # by the seller's word
    is_retry: bool
    balance: int | None  # the wallet's, if an RPC gave it
    account_advice: str = ""  # if the paying account itself may be the cause

    @property
    def is_shown_short(self) -> bool:
        return self.balance is not None and self.balance < int(self.purchase.amount)

    @property
    def is_probably_short(self) -> bool:
        return self.cause is Cause.REVERTED and self.balance is None

    @property
    def remedy(self) -> str:
        """What to mend before a retry. It is empty if nothing is known to help."""
        purchase = self.purchase
        if purchase.state != "exposed" or self.cause is Cause.ALREADY_CASHED:
            return ""
        token = f"{purchase.symbol} on {network_name(purchase.network)}"
        fund = f"Send {token} to {purchase.payer}, then repeat the request."
        held = format_dollars(held_micros(self.balance or 0, purchase.decimals))
        if self.is_shown_short:
            return f"The wallet is short: it holds {held}. {fund}"
        if self.cause is Cause.WALLET_SHORT:
            doubt = "" if self.balance is None else f", the seller says, but an RPC shows {held}"
            return f"The wallet is short{doubt}. {fund}"
        if self.account_advice:
            return self.account_advice
        if self.is_probably_short:
            unless = ", unless an earlier attempt was cashed" if self.is_retry else ""
            return f"The wallet is probably short{unless}. {fund}"
        if self.cause is Cause.REVERTED:
            return f"The wallet holds {held}, so it is not short."
        return COMPUTE_BUDGET_FIX if self.cause is Cause.COMPUTE_BUDGET else ""


def payment_failed(
    rejection: Rejection, seller: str, answer: Answer[Any], advice: str
) -> PaymentFailed:
    purchase, payment = rejection.purchase, rejection.purchase.to_payment()
    code, money, fix = _diagnose(rejection, answer, advice)
    said = f' It says: "{purchase.seller_reason}".' if purchase.seller_reason else ""
    message = (
        f"{seller} answered the payment {purchase.id} of "
        f"{cost_of(payment)} with a 402 ({code}).{said}\n{money}"
    )
    return PaymentFailed(code, message, fix, payment, answer.response)


def _diagnose(rejection: Rejection, answer: Answer[Any], advice: str) -> tuple[str, str, str]:
    """A code, whether money moved, and what to do next."""
    purchase, cause = rejection.purchase, rejection.cause
    if purchase.state == "lapsed":
        money = "No money moved: the chain shows that this payment can never be cashed."
        return "payment_rejected", money, "To pay with a new nonce, send a new Idempotency-Key."
    if purchase.state == "settled" or cause is Cause.ALREADY_CASHED:
        return (
            "paid_not_delivered",
            f"The money has moved{'' if purchase.confirmed else ', the seller says'}, "
            "and no content came.",
            "For the evidence to ask for a refund: guard402 payments --undelivered\n"
            "To pay a second time on purpose, send a new Idempotency-Key, or set policy.rebuy, "
            "which pays again by itself for a request with no key.",
        )
    cashable = f"It holds a signature that is good until {iso(purchase.expires_at)}."
    fix = f"{rejection.remedy} {advice}".lstrip()
    if cause is Cause.WALLET_SHORT:
        return "insufficient_funds", f"No money moved, the seller says. {cashable}", fix
    fix += f" To see what the chain shows: guard402 status {purchase.id}"
    is_refused = rejection.is_shown_short or cause in (Cause.REVERTED, Cause.COMPUTE_BUDGET)
    # An earlier attempt, or a transaction that the seller names, may be what emptied the wallet.
    is_unpaid = is_refused and not (rejection.is_retry or purchase.tx)
    money = "Probably no money moved." if is_unpaid else "Money may have moved, or may yet."
    code = "payment_rejected" if answer.receipt is None else "settlement_failed"
    if rejection.is_shown_short and (is_unpaid or cause is Cause.REVERTED):
        code = "insufficient_funds"
    return code, f"{money} {cashable}", fix
