"""What is asked of a chain about one payment, and what one RPC answers."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from guard402.protocol.solana_transaction import SignedTransfer

LATEST_TIME = 250_000_000_000  # stands for "never": a `datetime` ends soon after


@dataclass(frozen=True, slots=True)
class Question:
    """A transaction alone, or else as a mere hint: beside a payer and a nonce, or `signed`."""

    network: str
    assets: tuple[str, ...]  # with a nonce, the one token that keeps it
    payer: str | None = None
    nonce: str | None = None
    transaction: str | None = None
    signed_at: float | None = None  # of the first signature with this nonce
    valid_before: int | None = None  # of the last to expire
    terms: tuple[tuple[int, str], ...] = ()  # each (amount, payee) that would be right
    terms_source: Literal["ledger", "payment_payload", "none"] = "none"
    authorized: tuple[int, str] | None = None  # what a header's signature covers
    signed: "SignedTransfer | None" = field(default=None, repr=False)  # on Solana


class Transfer(NamedTuple):
    """Addresses are in canonical form."""

    asset: str
    payer: str
    pay_to: str
    amount: int
    nonce: str | None  # of the authorization that it used up, if any


class Event(NamedTuple):
    """What the chain recorded as using up the nonce."""

    kind: Literal["used", "canceled"]
    transaction: str
    block: int


class Mined(NamedTuple):
    """A transaction in a block. Asked about a nonce, `transfers` has only that nonce's."""

    transaction: str
    block: int
    succeeded: bool
    transfers: tuple[Transfer, ...] = ()
    signed: "SignedTransfer | None" = None  # on Solana, if it has the form of an x402 payment


class Reading(NamedTuple):
    """One RPC's answer. `used` is whether the signature was cashed by `head`, if that is known."""

    source: str  # never the URL
    head: int
    head_time: int
    used: bool | None = None
    event: Event | None = None
    mined: Mined | None = None
    problem: str | None = None  # why the rest could not be read
    usable: bool | None = None  # on Solana, whether the blockhash is still valid
    read_at: float | None = None  # on Solana, by our own clock

    def depth(self, block: int) -> int:
        return max(self.head - block + 1, 0)


class Silence(NamedTuple):
    """An RPC that gave no usable answer."""

    source: str
    problem: str
