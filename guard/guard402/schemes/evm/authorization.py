"""The EIP-712 message that lets a token move once: TransferWithAuthorization."""

from dataclasses import dataclass
from functools import lru_cache

from guard402.model.addresses import checksummed, keccak256
from guard402.model.assets import Asset
from guard402.model.networks import chain_id
from guard402.schemes.evm.wallet import TypedData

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

    def typed_data(self, asset: Asset) -> TypedData:
        domain = {
            "name": asset.eip712_name,
            "version": asset.eip712_version,
            "chainId": chain_id(asset.network),
            "verifyingContract": checksummed(asset.address),
        }
        message = {
            "from": checksummed(self.payer),
            "to": checksummed(self.payee),
            "value": self.value,
            "validAfter": self.valid_after,
            "validBefore": self.valid_before,
            "nonce": bytes.fromhex(self.nonce[2:]),
        }
        return TypedData(domain, {PRIMARY_TYPE: FIELDS}, PRIMARY_TYPE, message, self.digest(asset))

    def to_json(self) -> dict[str, str]:
        return {
            "from": self.payer,
            "to": self.payee,
            "value": str(self.value),
            "validAfter": str(self.valid_after),
            "validBefore": str(self.valid_before),
            "nonce": self.nonce,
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
