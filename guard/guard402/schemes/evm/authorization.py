"""The EIP-712 message that lets a token move once: TransferWithAuthorization."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from guard402.model.addresses import checksummed, keccak256
from guard402.model.assets import Asset
from guard402.model.networks import chain_id

PRIMARY_TYPE = "TransferWithAuthorization"
FIELDS = (
    ("from", "address"),
    ("to", "address"),
    ("value", "uint256"),
    ("validAfter", "uint256"),
    ("validBefore", "uint256"),
    ("nonce", "bytes32"),
)
_TYPE_HASH = keccak256(f"{PRIMARY_TYPE}({','.join(f'{t} {n}' for n, t in FIELDS)})".encode())
_DOMAIN_TYPE_HASH = keccak256(
    b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)


@dataclass(frozen=True, slots=True)
class Authorization:
    payer: str
    payee: str
    value: int
    valid_after: int
    valid_before: int
    nonce: str  # 0x and 64 hex digits

    def digest(self, asset: Asset) -> bytes:
        words = _words(
            int(self.payer, 16),
            int(self.payee, 16),
            self.value,
            self.valid_after,
            self.valid_before,
            int(self.nonce, 16),
        )
        return keccak256(b"\x19\x01" + _domain_separator(asset) + keccak256(_TYPE_HASH + words))

    def message(self) -> dict[str, Any]:
        """The form that `sign_typed_data` takes."""
        return {
            "from": checksummed(self.payer),
            "to": checksummed(self.payee),
            "value": self.value,
            "validAfter": self.valid_after,
            "validBefore": self.valid_before,
            "nonce": bytes.fromhex(self.nonce[2:]),
        }

    def to_json(self) -> dict[str, str]:
        return {
            "from": self.payer,
            "to": self.payee,
            "value": str(self.value),
            "validAfter": str(self.valid_after),
            "validBefore": str(self.valid_before),
            "nonce": self.nonce,
        }


def domain_of(asset: Asset) -> dict[str, Any]:
    return {
        "name": asset.eip712_name,
        "version": asset.eip712_version,
        "chainId": chain_id(asset.network),
        "verifyingContract": checksummed(asset.address),
    }


@lru_cache(maxsize=256)
def _domain_separator(asset: Asset) -> bytes:
    return keccak256(
        _DOMAIN_TYPE_HASH
        + keccak256(asset.eip712_name.encode())
        + keccak256(asset.eip712_version.encode())
        + _words(chain_id(asset.network), int(asset.address, 16))
    )


def _words(*numbers: int) -> bytes:
    return b"".join([number.to_bytes(32) for number in numbers])
