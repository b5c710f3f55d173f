"""What is asked of a chain about one payment, and what one RPC answers."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

LATEST_TIME = 250_000_000_000  # stands for "never": a `datetime` ends soon after


class SignedTransfer(NamedTuple):
    """A Solana token transfer, as its payer signed it.

    The payer's signature stays the same whoever submits the transaction, and whatever id the
    transaction gets, so it is what identifies the payment.
    """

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
    """Identifies the payment that a chain is asked about.

    A payment is identified by its transaction hash, by its payer and nonce, or on Solana by
    `signed`. If a hash comes with one of the other two, it only says where to look first.
    """

    network: str
    assets: tuple[str, ...]  # With a nonce, this is only the token that it was signed for.
    payer: str | None = None
    nonce: str | None = None
    transaction: str | None = None
    signed_at: float | None = None  # when the first signature with this nonce was made
    valid_before: int | None = None  # when the last of its signatures expires
    terms: tuple[tuple[int, str], ...] = ()  # each (amount, payee) that was agreed
    terms_source: Literal["ledger", "payment_payload", "none"] = "none"
    authorized: tuple[int, str] | None = None  # the (amount, payee) that a payment header signs
    signed: SignedTransfer | None = field(default=None, repr=False)  # on Solana
    scheme: str | None = None  # its stored id; None means the usual scheme of the network


class Transfer(NamedTuple):
    """One movement of tokens in a transaction. Its addresses are in canonical form."""

    asset: str
    payer: str
    pay_to: str
    amount: int
    nonce: str | None  # of the authorization that it used up, if any


class NonceEvent(NamedTuple):
    """What the chain recorded as using up the nonce."""

    kind: Literal["used", "canceled"]
    transaction: str
    block: int


class Mined(NamedTuple):
    """A transaction in a block.

    If the question names a nonce, `transfers` holds only the transfers that used that nonce.
    """

    transaction: str
    block: int
    succeeded: bool
    transfers: tuple[Transfer, ...] = ()
    signed: SignedTransfer | None = None  # on Solana, if it has the form of an x402 payment


class Reading(NamedTuple):
    """One RPC's answer to a question.

    `head` is the number of the block that the RPC has reached, and `head_time` is that block's
    time. `used` says whether the signature had been cashed by then, or is None if that is unknown.
    """

    source: str  # The RPC's name. It is never the URL, which may hold a key.
    head: int
    head_time: int
    used: bool | None = None
    event: NonceEvent | None = None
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

VerdictStatus = Literal["landed", "not_landed", "pending", "canceled", "unknown"]


class ChainVerdict(NamedTuple):
    status: VerdictStatus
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
