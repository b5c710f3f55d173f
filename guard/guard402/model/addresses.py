"""EVM and Solana addresses."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from Crypto.Hash import keccak

from guard402.model.networks import EVM, SOLANA

_EVM_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_TRANSACTION_ID = re.compile(r"0x[0-9a-fA-F]{64}|[1-9A-HJ-NP-Za-km-z]{86,88}")


def keccak256(data: bytes) -> bytes:
    return keccak.new(data=data, digest_bits=256).digest()


def is_evm_address(text: str) -> bool:
    return _EVM_ADDRESS.fullmatch(text) is not None


def is_solana_address(text: str) -> bool:
    from solders.pubkey import Pubkey

    try:
        Pubkey.from_string(text)
    except ValueError:
        return False
    return True


def is_transaction_id(text: str) -> bool:
    """Whether this is an EVM transaction hash or a Solana signature."""
    return _TRANSACTION_ID.fullmatch(text) is not None


def canonical_address(address: str) -> str:
    """Returns the form in which addresses are compared: hex ignores case, and base58 does not."""
    return address.lower() if address[:2] in ("0x", "0X") else address


@lru_cache(maxsize=1024)
def checksummed(address: str) -> str:
    """The EIP-55 spelling of a well-formed EVM address."""
    digits = address[2:].lower()
    mask = keccak256(digits.encode()).hex()
    return "0x" + "".join(d.upper() if m >= "8" else d for d, m in zip(digits, mask, strict=False))


def as_written(address: str) -> str:
    """The spelling that wallets and explorers show."""
    return checksummed(address) if is_evm_address(address) else address


def has_bad_checksum(address: str) -> bool:
    """Whether an EVM address fails its EIP-55 checksum.

    An address that is all in one case carries no checksum, so it never fails.
    """
    digits = address[2:]
    return digits not in (digits.lower(), digits.upper()) and address != checksummed(address)


class NetworkFamily(NamedTuple):
    """What addresses and amounts look like on one family of networks."""

    is_address: Callable[[str], bool]
    has_bad_checksum: Callable[[str], bool]
    zero_address: str
    amount_bits: int


FAMILIES = {
    EVM: NetworkFamily(is_evm_address, has_bad_checksum, "0x" + "0" * 40, 256),
    SOLANA: NetworkFamily(is_solana_address, lambda address: False, "1" * 32, 64),
}
