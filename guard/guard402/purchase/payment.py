"""A purchase as the ledger keeps it, and as users see it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from guard402.model.json_form import AtomicUnits, JsonForm
from guard402.model.labels import run_id_of
from guard402.model.money import dollars, format_price, to_decimal, to_micros
from guard402.model.option import METERED, public_scheme
from guard402.model.times import utc

State = Literal["exposed", "settled", "lapsed"]

# However often it is retried, a purchase closes this many retry windows after it began.
IDLE_WINDOWS = 4
# Another process may have read the clock a little later than we did, so only a time that is
# further ahead than this shows that the clock was set back.
CLOCK_SLACK_SECONDS = 60
# If the chain has shown nothing this long after a signature expired, waiting will not help.
VERDICT_DUE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Payment(JsonForm):
    """One purchase, however many times it was signed or sent. It is charged once at most.

    Attributes:
        id: The purchase's id, such as "pay_6b2e44f19c0d73a85e21f4b7". A retry keeps it.
        created_at: When it was first signed.
        endpoint: The method and the URL without its query.
        url: The URL that was paid for, with its query.
        state: `exposed` while it may be cashed, `settled` once it was, and `lapsed` once it
            is proven that it never can be.
        confirmed: Whether `state` is proven, and is not just the seller's word.
        delivered: Whether the caller got the content. A 202 with no receipt is not content yet.
        usd: The largest amount that was signed, until two RPCs show less.
        amount: The same, in the token's smallest unit.
        scheme: The way in which it is paid: a fixed price, or a metered one. The glossary has the
            three names.
        ceiling_usd: For a metered call, the most that was signed for. Otherwise it equals `usd`.
        at_ceiling: Whether `usd` is still a metered call's ceiling, and not what it was charged.
        symbol: The token's name, such as "USDC".
        network: The network's CAIP-2 id.
        asset: The token's address.
        testnet: Whether it is test money.
        payer: The address that signed.
        pay_to: The address that is paid.
        nonce: The value that identifies it on the chain.
        expires_at: When the last of its signatures expires.
        transaction: The transaction that cashed it, if a receipt or the chain has named one.
        memo: The text that goes on the chain with it, on a network that has memos.
        http_status: The status of the seller's last answer.
        seller_reason: Why the seller rejected it, if it said.
        agent: Whose purchase it is, if the call named an agent.
        run: The id of the run that it is booked to, if any.
        task: Its task label, if any.
        kind: `purchase`, or `fee` if it paid a hosted service.
        fee_for: For a service's fee, the id of the purchase that the service advised on.
    """

    id: str
    created_at: datetime
    endpoint: str
    url: str = field(repr=False)
    state: State
    delivered: bool
    usd: Decimal
    amount: AtomicUnits
    symbol: str
    network: str
    asset: str
    testnet: bool
    payer: str
    pay_to: str
    nonce: str
    expires_at: datetime
    confirmed: bool
    transaction: str | None
    http_status: int | None
    seller_reason: str | None
    run: str | None
    task: str | None
    memo: str | None
    fee_for: str | None
    kind: Literal["purchase", "fee"]
    agent: str | None
    scheme: str
    ceiling_usd: Decimal
    at_ceiling: bool


def cost_of(payment: Payment) -> str:
    """Such as "$0.01". A metered call is "up to $0.50", and then "$0.002 (ceiling $0.50)"."""
    cost = format_price(payment.usd, payment.at_ceiling)
    if payment.scheme == METERED and not payment.at_ceiling:
        return f"{cost} (ceiling {dollars(payment.ceiling_usd)})"
    return cost


def is_open_ceiling(payment: Payment) -> bool:
    """Whether budgets count its ceiling, for want of its charge."""
    return payment.at_ceiling and payment.state != "lapsed"


class Purchase(NamedTuple):
    """A row of the ledger. Private, because `header` can be cashed by whoever reads it."""

    id: str
    created_at: float
    kind: Literal["purchase", "fee"]
    fee_for: str | None
    agent: str | None
    run: str | None  # its key, from model/labels.py
    task: str | None
    # What was asked for
    identity: str
    keyed: bool
    fingerprint: str
    credentials: str  # digests of who asked, joined by commas
    method: str
    url: str
    host: str
    # What every signature shares
    scheme: str  # the id of the scheme that signed it
    network: str
    asset: str
    symbol: str
    decimals: int
    testnet: bool
    payer: str
    nonce: str  # It can change only while the purchase is lapsed.
    metered: bool  # whether it may be charged less than is signed for
    allowance: str | None  # the key of the allowance that it draws on, if any
    # What counts against budgets: the largest amount, until the last signature expires
    amount: str
    micros: int
    pay_to: str
    expires_at: float
    # The signatures, and the latest in full
    signatures: int
    signed_terms: str  # JSON: each distinct [amount, payee]
    offer: str  # a digest of the option that `header` echoes
    dialect: str  # the id of the dialect that wrote `header`
    header: str
    valid_until: float
    memo: str | None
    # What became of it. The flow changes these through purchase/states.py.
    state: State = "exposed"
    confirmed: bool = False
    delivered: bool = False
    tx: str | None = None
    http_status: int | None = None
    seller_reason: str | None = None
    owner: str | None = None  # the lease of the call that is on it, or that died on it
    ended_at: float | None = None  # when the retry window began
    first_ended_at: float | None = None
    corroborated: bool = False  # two chain sources showed what it was charged
    failed: bool = False  # the seller failed an attempt at it
    pending: bool = False  # its last answer was a 202, which says that the work goes on
    accepted_at: float | None = None  # when the first such 202 came
    closed_at: float | None = None  # when `rebuy` gave it up
    misdated_at: float | None = None  # when its times were first seen to lie in the future
    revision: int = 0  # counts the changes to its row
    store_format: int = 5  # under 5 if release 0.1.0 made its digests

    def __repr__(self) -> str:
        return f"<Purchase {self.id} {self.state}>"

    @property
    def terms(self) -> list[tuple[int, str]]:
        """Each (amount, payee) that was signed for. The chain can honour one."""
        return [(int(amount), payee) for amount, payee in json.loads(self.signed_terms)]

    @property
    def is_at_ceiling(self) -> bool:
        """Whether it is metered, and two sources have yet to show its charge."""
        return bool(self.metered and not self.corroborated)

    @property
    def at_risk_micros(self) -> int:
        """What it counts for in a budget, if that is not known to have been charged."""
        return self.micros if self.state == "exposed" or self.is_at_ceiling else 0

    @property
    def ceiling_micros(self) -> int:
        return to_micros(max(self.terms)[0], self.decimals) if self.metered else self.micros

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
            run=self.run and run_id_of(self.run),
            task=self.task,
            memo=self.memo,
            fee_for=self.fee_for,
            kind=self.kind,
            agent=self.agent,
            scheme=public_scheme(self.scheme),
            ceiling_usd=to_decimal(self.ceiling_micros),
            at_ceiling=self.is_at_ceiling,
        )
