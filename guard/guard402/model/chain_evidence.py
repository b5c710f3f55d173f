"""What is asked of a chain about one payment, and what one RPC answers."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

LATEST_TIME = 250_000_000_000  # stands for "never": a `datetime` ends soon after


class SignedTransfer(NamedTuple):
    """What a payer signed. The signature is the same whoever submits it, and under whatever id."""

    signature: str
    blockhash: str
    payer: str
    mint: str
    program: str
    source: str  # a token account, as is the destination
    destination: str
    amount: int
    memo: str | None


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
    signed: SignedTransfer | None = field(default=None, repr=False)  # on Solana
    scheme: str | None = None  # its stored id; None means the usual scheme of the network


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
    signed: SignedTransfer | None = None  # on Solana, if it has the form of an x402 payment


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


MIN_CONFIRMATIONS = 10
MIN_SOURCES = 2
EXPIRY_MARGIN_SECONDS = 120

Status = Literal["landed", "not_landed", "pending", "canceled", "unknown"]


class ChainVerdict(NamedTuple):
    status: Status
    reason: str
    why: str
    safe_to_resign: bool = False
    wait_until: int | None = None
    confirmations: int | None = None
    mined: Mined | None = None
    agreed: int = 0  # how many sources say so


DISAGREEMENT = "One RPC shows the payment and another not. Ask again."
MOVED = "The money has moved."
ADD_RPC = "Add an RPC from another provider to the `rpc` setting."
NO_ANSWER = ChainVerdict(
    "unknown", "chain_unavailable", "No RPC answered. Try again, or check the `rpc` setting."
)


def final_after(valid_before: int) -> int:
    """The first block time at which "unused" is taken as final."""
    return valid_before + EXPIRY_MARGIN_SECONDS + 1
