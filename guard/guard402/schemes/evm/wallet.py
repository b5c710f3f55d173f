"""An EVM wallet, which signs EIP-712 typed data with a local key or with one held elsewhere."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

from guard402.model import reasons
from guard402.model.addresses import checksummed, is_evm_address, keccak256
from guard402.model.errors import InputError
from guard402.model.networks import EVM
from guard402.purchase.ports import Runtime

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_HEX_KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")


class TypedData(NamedTuple):
    """An EIP-712 message. A local key signs `digest`, and an outside signer is shown the rest."""

    domain: dict[str, Any]
    types: Mapping[str, Sequence[tuple[str, str]]]  # the name and type of each struct's fields
    primary_type: str
    message: dict[str, Any]
    digest: bytes


_Sign = Callable[[TypedData, Runtime], Awaitable[bytes]]


class EvmSigner:
    """A wallet for every EVM network.

    Make one with `from_key` or `from_signer`.

    Attributes:
        address: The wallet's address, with its EIP-55 checksum.
    """

    family = EVM

    def __init__(self, address: str, sign: _Sign) -> None:
        self.address = checksummed(address)
        self._sign = sign

    def __repr__(self) -> str:
        return f"EvmSigner({self.address})"

    @classmethod
    def from_key(cls, key: str | bytes) -> Self:
        """Makes a wallet from a private key.

        Args:
            key: 32 bytes, or 64 hex digits with or without 0x.

        Returns:
            The wallet, to pass to `Guard`.

        Raises:
            InputError: The key is malformed.
        """
        public_key, sign_digest = load_key(_key_bytes(key))

        async def sign(typed: TypedData, runtime: Runtime) -> bytes:
            return _encode(*_decode(sign_digest(typed.digest)))

        return cls(f"0x{keccak256(public_key)[-20:].hex()}", sign)

    @classmethod
    def from_signer(cls, signer: Any) -> Self:
        """Makes a wallet whose key is held elsewhere, such as in a key service.

        Each signature must recover to the signer's address, so contract wallets do not work.

        Args:
            signer: An eth-account `LocalAccount`, or an object with the official x402 SDK's signer
                interface. That is `address`, and `sign_typed_data(domain, types, primary_type,
                message)`, which may be async.

        Returns:
            The wallet, to pass to `Guard`.

        Raises:
            InputError: The signer has no EVM `address`, or no `sign_typed_data` method.
        """
        address = str(getattr(signer, "address", ""))
        if not is_evm_address(address) or not hasattr(signer, "sign_typed_data"):
            message = "An outside signer needs an EVM `address` and a `sign_typed_data` method."
            raise InputError("bad_key", message)

        async def sign(typed: TypedData, runtime: Runtime) -> bytes:
            signed = await runtime.call(signer.sign_typed_data, *_arguments_for(signer, typed))
            return verified(getattr(signed, "signature", signed), typed.digest, address)

        return cls(address, sign)

    async def sign(self, payload: TypedData, runtime: Runtime) -> bytes:
        """Returns the 65-byte signature of typed data. Only schemes call this."""
        return await self._sign(payload, runtime)


def _key_bytes(key: object) -> bytes:
    if isinstance(key, str) and (match := _HEX_KEY.fullmatch(key.strip())):
        key = bytes.fromhex(match[1])
    if not (isinstance(key, bytes) and len(key) == 32 and 0 < int.from_bytes(key) < _CURVE_ORDER):
        raise InputError("bad_key", "An EVM key is 64 hex digits, with or without 0x.")
    return bytes(key)


def _decode(signature: bytes) -> tuple[int, int, int]:
    return signature[64] % 27, int.from_bytes(signature[:32]), int.from_bytes(signature[32:64])


def _encode(parity: int, r: int, s: int) -> bytes:
    return r.to_bytes(32) + s.to_bytes(32) + bytes([27 + parity])


def _arguments_for(signer: Any, typed: TypedData) -> tuple[Any, ...]:
    """eth-account and the official SDK give `sign_typed_data` different arguments."""
    from eth_account.signers.local import LocalAccount

    is_local = isinstance(signer, LocalAccount)
    record = dict if is_local else _SdkRecord
    types = {
        struct: [record(name=name, type=kind) for name, kind in fields]
        for struct, fields in typed.types.items()
    }
    if is_local:
        return typed.domain, types, typed.message
    return _SdkRecord(typed.domain), types, typed.primary_type, typed.message


class _SdkRecord(dict[str, Any]):
    """A dict whose keys can also be read as attributes.

    The official SDK's own signers take a dict, while other signers expect the attributes of the
    SDK's types.
    """

    def __getattr__(self, name: str) -> Any:
        key = {"chain_id": "chainId", "verifying_contract": "verifyingContract"}.get(name, name)
        if key not in self:
            raise AttributeError(name)
        return self[key]


def verified(signature: str | bytes, digest: bytes, address: str) -> bytes:
    """The signature in the form that tokens take. Raises GuardError unless `address` made it."""
    from eth_keys.datatypes import Signature as Ecdsa

    raw = bytes.fromhex(signature.removeprefix("0x")) if isinstance(signature, str) else signature
    if len(raw) == 65:
        parity, r, s = _decode(raw)
        if s > _CURVE_ORDER // 2:  # Tokens reject the high-s form, which key services may return.
            s, parity = _CURVE_ORDER - s, parity ^ 1
        key = Ecdsa(vrs=(parity, r, s)).recover_public_key_from_msg_hash(digest)
        if key.to_address() == address.lower():
            return _encode(parity, r, s)
    message = f"the signer's signature does not recover to its address {checksummed(address)}"
    raise reasons.SIGNER_FAILED.error(message)


def load_key(secret: bytes) -> tuple[bytes, Callable[[bytes], bytes]]:
    """Returns the 64-byte public key, and a function that signs a digest.

    The function returns r, s and a parity byte.
    """
    if find_spec("coincurve"):
        # eth-keys would use it too, but is slow to import and sets the key up for each signature.
        import coincurve

        fast = coincurve.PrivateKey(secret)
        public = fast.public_key.format(compressed=False)[1:]
        return public, lambda digest: fast.sign_recoverable(digest, hasher=None)
    from eth_keys.datatypes import PrivateKey

    key = PrivateKey(secret)
    return key.public_key.to_bytes(), lambda digest: key.sign_msg_hash(digest).to_bytes()
