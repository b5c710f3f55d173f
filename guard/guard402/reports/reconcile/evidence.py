"""What a chain reader tells the reconciliation about one transaction."""

from collections.abc import Mapping
from typing import NamedTuple


class TransactionId(NamedTuple):
    network: str
    signature: str


class TokenTransfer(NamedTuple):
    """Between the owners of two token accounts."""

    asset: str
    payer: str
    pay_to: str
    amount: int


class Finalized(NamedTuple):
    slot: int
    succeeded: bool
    transfers: tuple[TokenTransfer, ...]
    memos: tuple[str, ...]


class Absent(NamedTuple):
    """The RPC has no such transaction. `since` is where its history begins, if it drops any."""

    since: float | None = None


class Unread(NamedTuple):
    why: str


Sighting = Finalized | Absent | Unread
Evidence = Mapping[TransactionId, Sighting]
