"""Hashes EIP-712 typed data. It knows only the kinds of field that our messages have."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from guard402.model.addresses import checksummed, keccak256
from guard402.model.assets import Asset
from guard402.model.networks import chain_id

Fields = tuple[tuple[str, str], ...]  # the name and the type of each
# The primary struct comes first. The others follow by name, which is the order of EIP-712.
Structs = tuple[tuple[str, Fields], ...]

DOMAIN_TYPES = {
    "name": "string",
    "version": "string",
    "chainId": "uint256",
    "verifyingContract": "address",
}


class TypedData(NamedTuple):
    """An EIP-712 message. A local key signs `digest`, and an outside signer is shown the rest."""

    domain: dict[str, Any]
    types: Mapping[str, Sequence[tuple[str, str]]]  # the name and type of each struct's fields
    primary_type: str
    message: dict[str, Any]
    digest: bytes


def token_domain(asset: Asset) -> dict[str, Any]:
    return {
        "name": asset.eip712_name,
        "version": asset.eip712_version,
        "chainId": chain_id(asset.network),
        "verifyingContract": checksummed(asset.address),
    }


def typed_data(domain: dict[str, Any], structs: Structs, message: dict[str, Any]) -> TypedData:
    digest = keccak256(b"\x19\x01" + _separator(tuple(domain.items())) + _hash(structs, message))
    return TypedData(domain, dict(structs), structs[0][0], message, digest)


@lru_cache(maxsize=256)
def _separator(domain: tuple[tuple[str, Any], ...]) -> bytes:
    fields = tuple((name, DOMAIN_TYPES[name]) for name, _ in domain)
    return _hash((("EIP712Domain", fields),), dict(domain))


def _hash(structs: Structs, message: Mapping[str, Any]) -> bytes:
    words = [_word(structs, kind, message[name]) for name, kind in structs[0][1]]
    return keccak256(_type_hash(structs) + b"".join(words))


def _word(structs: Structs, kind: str, value: Any) -> bytes:
    match kind:
        case "uint256":
            return int(value).to_bytes(32)
        case "address":
            return int(value, 16).to_bytes(32)
        case "bytes32":
            return bytes(value)
        case "string":
            return keccak256(value.encode())
    return _hash(((kind, dict(structs)[kind]),), value)  # An inner struct holds no further one.


@cache
def _type_hash(structs: Structs) -> bytes:
    described = (f"{name}({','.join(f'{t} {n}' for n, t in fields)})" for name, fields in structs)
    return keccak256("".join(described).encode())
