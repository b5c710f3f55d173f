"""A verdict on one payment with its evidence, as users see it."""

import operator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from guard402.model.chain_evidence import (
    MIN_CONFIRMATIONS,
    ChainVerdict,
    Question,
    Reading,
    Silence,
    Transfer,
    VerdictStatus,
)
from guard402.model.networks import SOLANA, family_of, network_name
from guard402.model.times import iso, utc
from guard402.purchase.payment import Payment
from guard402.schemes.registry import SCHEMES
from guard402.schemes.scheme import ChainReader

TermsMatch = Literal["match", "mismatch", "unknown"]


def reader_for(question: Question) -> ChainReader:
    if question.scheme is None:
        return SCHEMES.usual_on(family_of(question.network)).chain_reader()
    return SCHEMES[question.scheme].chain_reader()


@dataclass(frozen=True, slots=True)
class Inquiry:
    """A question, and the answer of each RPC that is set for its network."""

    question: Question
    answers: tuple[Reading | Silence, ...]

    @property
    def on_solana(self) -> bool:
        return family_of(self.question.network) == SOLANA

    @property
    def readings(self) -> list[Reading]:
        return [answer for answer in self.answers if isinstance(answer, Reading)]

    @property
    def verdict(self) -> ChainVerdict:
        if self.answers:
            return reader_for(self.question).judge(self.question, self.readings)
        why = (
            f"No RPC is set for {network_name(self.question.network)}. "
            'Add two to the `rpc` setting, or set rpc = "public".'
        )
        return ChainVerdict("unknown", "no_rpc", why)

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        mined = self.verdict.mined
        return mined.transfers if mined else ()

    @property
    def transfer(self) -> Transfer | None:
        """The payment's one transfer, or None if the transaction has none or several."""
        return self.transfers[0] if len(self.transfers) == 1 else None


@dataclass(frozen=True, slots=True)
class PaymentStatus:
    """What the chain shows of a payment.

    Attributes:
        status: "landed", "not_landed", "pending", "canceled" or "unknown".
        reason: A code for the evidence behind the status, such as "expired_unused".
        why: The same in words, with what to do next.
        safe_to_resign: Whether no signature so far can ever be cashed, so that a new one cannot pay
            twice.
        wait_until: When to ask again about a payment that may still be cashed, or None.
        confirmations: How many blocks deep the transaction is. It is None if there is no
            transaction, and on Solana.
        terms_match: Whether the amount and payee are those agreed: "match", "mismatch" or
            "unknown".
        network: The network's CAIP-2 id.
        transaction: The hash of the transaction that was found, or None.
        amount: What moved, in atomic units. It is None unless exactly one transfer was found.
        pay_to: Who received that transfer, or None.
        payment: The ledger's record after the check, or None if the payment is not ours.
    """

    status: VerdictStatus
    reason: str
    why: str
    safe_to_resign: bool
    wait_until: datetime | None
    confirmations: int | None
    terms_match: TermsMatch
    network: str
    transaction: str | None
    amount: int | None
    pay_to: str | None
    _inquiry: Inquiry = field(repr=False)
    payment: Payment | None = None

    def to_json(self) -> dict[str, Any]:
        """Returns the status as a JSON object, with its evidence and the ledger's record."""
        inquiry = self._inquiry
        return {
            "status": self.status,
            "reason": self.reason,
            "why": self.why,
            "safe_to_retry_same_payload": True,
            "safe_to_resign": self.safe_to_resign,
            "wait_until": iso(self.wait_until) if self.wait_until else None,
            "network": self.network,
            "authorization": _authorization(inquiry),
            "tx": _transaction(inquiry),
            "terms_match": _terms(inquiry),
            "finality": {
                "confirmations": self.confirmations,
                "min_confirmations": None if inquiry.on_solana else MIN_CONFIRMATIONS,
                "reorg_safe": self.status == "landed"
                or (self.confirmations or 0) >= MIN_CONFIRMATIONS,
            },
            "rpc": {
                "sources": list(map(_source, inquiry.answers)),
                "sources_agreed": inquiry.verdict.agreed,
            },
            "payment": self.payment.to_json() if self.payment else None,
        }


def status_of(inquiry: Inquiry, payment: Payment | None = None) -> PaymentStatus:
    verdict, transfer = inquiry.verdict, inquiry.transfer
    hashes = [reading.event.transaction for reading in inquiry.readings if reading.event]
    return PaymentStatus(
        status=verdict.status,
        reason=verdict.reason,
        why=verdict.why,
        safe_to_resign=verdict.safe_to_resign,
        wait_until=None if verdict.wait_until is None else utc(verdict.wait_until),
        confirmations=verdict.confirmations,
        terms_match=_terms(inquiry)["overall"],
        network=inquiry.question.network,
        transaction=verdict.mined.transaction if verdict.mined else next(iter(hashes), None),
        amount=transfer.amount if transfer else None,
        pay_to=transfer.pay_to if transfer else None,
        _inquiry=inquiry,
        payment=payment,
    )


def question_behind(status: PaymentStatus) -> Question:
    """Returns what the chain was asked. It is a function to keep it out of the public API."""
    return status._inquiry.question


def _terms(inquiry: Inquiry) -> dict[str, Any]:
    question, transfer = inquiry.question, inquiry.transfer
    actual = (transfer.amount, transfer.pay_to) if transfer else question.authorized
    if actual is None or not question.terms:
        unknown = dict.fromkeys(("overall", "amount", "pay_to", "asset", "network"), "unknown")
        return unknown | {"source": question.terms_source, "compared": None}
    is_metered = question.scheme is not None and SCHEMES[question.scheme].is_metered
    fits = operator.le if is_metered else operator.eq
    # The transfer is compared with the closest entry as a whole, since one signature's amount with
    # another's payee was never signed.
    amount, pay_to = max(question.terms, key=lambda t: (t[1] == actual[1], fits(actual[0], t[0])))
    return {
        "overall": _match(fits(actual[0], amount) and actual[1] == pay_to),
        "amount": _match(fits(actual[0], amount)),
        "pay_to": _match(actual[1] == pay_to),
        # These two always match, since the chain is read only for the agreed token and network.
        "asset": "match",
        "network": "match",
        "source": question.terms_source,
        "compared": "onchain_transfer" if transfer else "authorization",
    }


def _match(equal: bool) -> TermsMatch:
    return "match" if equal else "mismatch"


def _authorization(inquiry: Inquiry) -> dict[str, Any] | None:
    question, readings = inquiry.question, inquiry.readings
    if question.nonce is None:
        return None
    expiry = question.valid_before
    times = [reading.head_time for reading in readings]
    return {
        "from": question.payer,
        "nonce": question.nonce,
        "asset": question.assets[0],
        "used_onchain": any(reading.used for reading in readings) if readings else None,
        "event": next((reading.event.kind for reading in readings if reading.event), None),
        "valid_before": None if expiry is None else iso(expiry),
        "expired": min(times) >= expiry if times and expiry is not None else None,
    }


def _transaction(inquiry: Inquiry) -> dict[str, Any] | None:
    mined = inquiry.verdict.mined
    if mined is None:
        return None
    return {
        "hash": mined.transaction,
        "block": mined.block,
        "succeeded": mined.succeeded,
        "transfers": [t._asdict() | {"amount": str(t.amount)} for t in mined.transfers],
    }


def _source(answer: Reading | Silence) -> dict[str, Any]:
    head = answer.head if isinstance(answer, Reading) else None
    return {"name": answer.source, "ok": head is not None, "head": head, "error": answer.problem}
