"""A purchase as the ledger keeps it, and as users see it."""

import json
from dataclasses import dataclass, field, fields
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from guard402.model.money import to_decimal
from guard402.model.times import iso, utc

State = Literal["exposed", "settled", "lapsed"]


@dataclass(frozen=True, slots=True)
class Payment:
    """One purchase, however many times it was signed or sent. It is charged once at most."""

    id: str
    created_at: datetime
    endpoint: str
    url: str = field(repr=False)
    state: State
    delivered: bool
    usd: Decimal  # the largest amount signed, until the chain shows less
    amount: int  # the same, in atomic units
    symbol: str
    network: str
    asset: str
    testnet: bool
    payer: str
    pay_to: str
    nonce: str
    expires_at: datetime  # of the last signature
    confirmed: bool  # `state` was read from the chain, not taken from the seller's receipt
    transaction: str | None
    http_status: int | None  # of the last answer
    seller_reason: str | None
    run: str | None
    task: str | None
    memo: str | None
    fee_for: str | None  # for a service's fee: the purchase that it advised on, if any
    kind: Literal["purchase", "fee"]

    def to_json(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)} | {
            "created_at": iso(self.created_at),
            "expires_at": iso(self.expires_at),
            "usd": str(self.usd),
            "amount": str(self.amount),
        }


class Purchase(NamedTuple):
    """A row of the ledger. Private, because `header` can be cashed by whoever reads it."""

    id: str
    created_at: float
    kind: Literal["purchase", "fee"]
    fee_for: str | None
    run: str | None
    task: str | None
    # What was asked for
    identity: str
    keyed: bool
    fingerprint: str
    credentials: str
    method: str
    url: str
    host: str
    # What every signature shares
    network: str
    asset: str
    symbol: str
    decimals: int
    testnet: bool
    payer: str
    nonce: str
    # What counts against budgets: the largest amount, until the last signature expires
    amount: str
    micros: int
    pay_to: str
    expires_at: float
    # The signatures, and the latest in full
    signatures: int
    signed_terms: str  # JSON: each distinct [amount, payee]
    offer: str  # a digest of the option that `header` echoes
    version: int
    header: str
    valid_until: float
    memo: str | None
    # What became of it
    state: State = "exposed"
    confirmed: bool = False
    delivered: bool = False
    tx: str | None = None
    http_status: int | None = None
    seller_reason: str | None = None
    owner: str | None = None  # the lease of the call that is on it, or that died on it
    ended_at: float | None = None  # when the retry window began
    first_ended_at: float | None = None

    def __repr__(self) -> str:
        return f"<Purchase {self.id} {self.state}>"

    @property
    def terms(self) -> list[tuple[int, str]]:
        """Each (amount, payee) that was signed for. The chain can honour one."""
        return [(int(amount), payee) for amount, payee in json.loads(self.signed_terms)]

    def to_payment(self) -> Payment:
        return Payment(
            id=self.id,
            created_at=utc(self.created_at),
            endpoint=f"{self.method} {self.url.partition('?')[0]}",
            url=self.url,
            state=self.state,
            delivered=bool(self.delivered),
            usd=to_decimal(self.micros),
            amount=int(self.amount),
            symbol=self.symbol,
            network=self.network,
            asset=self.asset,
            testnet=bool(self.testnet),
            payer=self.payer,
            pay_to=self.pay_to,
            nonce=self.nonce,
            expires_at=utc(self.expires_at),
            confirmed=bool(self.confirmed),
            transaction=self.tx,
            http_status=self.http_status,
            seller_reason=self.seller_reason,
            run=self.run,
            task=self.task,
            memo=self.memo,
            fee_for=self.fee_for,
            kind=self.kind,
        )
