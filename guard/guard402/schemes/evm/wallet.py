"""An EVM wallet, which signs typed data and text with a local key or with one held elsewhere."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from importlib.util import find_spec
from typing import Any, Self

from guard402.model import reasons
from guard402.model.addresses import checksummed, keccak256
from guard402.model.errors import InputError
from guard402.model.networks import EVM
from guard402.purchase.ports import Chain, Runtime, Wallet
from guard402.schemes.evm.eip712 import TypedData

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_HEX_KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")


_Sign = Callable[[TypedData | str, Runtime, Chain | None], Awaitable[bytes]]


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
        self._chain: Chain | None = None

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

        async def sign(payload: TypedData | str, runtime: Runtime, chain: Chain | None) -> bytes:
            return _encode(*_decode(sign_digest(_digest_of(payload))))

        return cls(f"0x{keccak256(public_key)[-20:].hex()}", sign)

    @classmethod
    def from_signer(cls, signer: Any) -> Self:
        """Makes a wallet whose key is held elsewhere, such as in a key service.

        A signature that does not recover to the signer's address is taken for a contract wallet's
        (ERC-1271 or ERC-6492). It is checked through the guard's RPC before it is sent.

        Args:
            signer: An eth-account `BaseAccount`, a cdp-sdk server account, or an object with the
                official x402 SDK's signer interface. That is `address`, and
                `sign_typed_data(domain, types, primary_type, message)`, which may be async.

        Returns:
            The wallet, to pass to `Guard`.

        Raises:
            InputError: The signer has no EVM `address`, or no way to sign typed data.
        """
        from guard402.schemes.evm import contract_wallets, outside_signers

        address = outside_signers.address_of(signer)

        async def sign(payload: TypedData | str, runtime: Runtime, chain: Chain | None) -> bytes:
            signature = await outside_signers.signature_of(signer, payload, runtime)
            if from_key := recovered(signature, _digest_of(payload), address):
                return from_key
            if isinstance(payload, str):
                message = f"the signer's signature does not recover to its address {address}"
                raise reasons.SIGNER_FAILED.error(message)
            asked = chain, address, payload, signature
            return bytes(await runtime.call(contract_wallets.confirmed, *asked))

        return cls(address, sign)

    async def sign(self, payload: TypedData, runtime: Runtime) -> bytes:
        """Returns the signature of typed data, in 65 bytes from a key. Only schemes call this."""
        return await self._sign(payload, runtime, self._chain)

    async def sign_message(self, text: str, runtime: Runtime) -> bytes:
        """Returns the 65-byte EIP-191 signature of text that we wrote. Only sign-in calls this.

        Raises GuardError if an outside signer cannot sign text, and passes on what it raises.
        """
        return await self._sign(text, runtime, self._chain)


def on_chain(wallet: Wallet, chain: Chain) -> Wallet:
    """The wallet as one guard uses it: a contract wallet is asked through that guard's RPCs."""
    if isinstance(wallet, EvmSigner):
        wallet = copy(wallet)
        wallet._chain = chain
    return wallet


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


def _digest_of(payload: TypedData | str) -> bytes:
    if isinstance(payload, TypedData):
        return payload.digest
    text = payload.encode()
    return keccak256(b"\x19Ethereum Signed Message:\n%d%b" % (len(text), text))


def recovered(signature: bytes, digest: bytes, address: str) -> bytes | None:
    """The signature in the form that tokens take, or None unless the key of `address` made it."""
    from eth_keys.datatypes import Signature as Ecdsa
    from eth_keys.exceptions import BadSignature

    if len(signature) != 65:
        return None
    parity, r, s = _decode(signature)
    if parity > 1 or not (0 < r < _CURVE_ORDER and 0 < s < _CURVE_ORDER):
        return None
    if s > _CURVE_ORDER // 2:  # Tokens reject the high-s form, which key services may return.
        s, parity = _CURVE_ORDER - s, parity ^ 1
    with suppress(BadSignature):
        key = Ecdsa(vrs=(parity, r, s)).recover_public_key_from_msg_hash(digest)
        if key.to_address() == address.lower():
            return _encode(parity, r, s)
    return None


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
