"""The EIP-712 message that lets a token move once: TransferWithAuthorization."""

from dataclasses import dataclass
from typing import Any, Self

from guard402.model.addresses import checksummed
from guard402.model.assets import Asset
from guard402.schemes.evm import eip712
from guard402.schemes.evm.eip712 import TypedData

PRIMARY_TYPE = "TransferWithAuthorization"
FIELDS = (
    ("from", "address"),
    ("to", "address"),
    ("value", "uint256"),
    ("validAfter", "uint256"),
    ("validBefore", "uint256"),
    ("nonce", "bytes32"),
)


@dataclass(frozen=True, slots=True)
class Authorization:
    payer: str
    payee: str
    value: int
    valid_after: int
    valid_before: int
    nonce: str  # 0x and 64 hex digits

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Reads what `to_json` writes. Every spelling of one nonce gives the same `nonce`."""
        value, after, before = (int(fields[key]) for key in ("value", "validAfter", "validBefore"))
        nonce = f"0x{int(fields['nonce'], 16):064x}"
        return cls(fields["from"], fields["to"], value, after, before, nonce)

    def digest(self, asset: Asset) -> bytes:
        return self.typed_data(asset).digest

    def typed_data(self, asset: Asset) -> TypedData:
        message = {
            "from": checksummed(self.payer),
            "to": checksummed(self.payee),
            "value": self.value,
            "validAfter": self.valid_after,
            "validBefore": self.valid_before,
            "nonce": bytes.fromhex(self.nonce[2:]),
        }
        return eip712.typed_data(eip712.token_domain(asset), ((PRIMARY_TYPE, FIELDS),), message)

    def to_json(self) -> dict[str, str]:
        return {
            "from": self.payer,
            "to": self.payee,
            "value": str(self.value),
            "validAfter": str(self.valid_after),
            "validBefore": str(self.valid_before),
            "nonce": self.nonce,
        }
