"""Signs EIP-3009 authorizations, with a local key or with one held elsewhere."""

import re
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any, Self

from guard402.model import reasons
from guard402.model.addresses import checksummed, is_evm_address, keccak256
from guard402.model.assets import Asset
from guard402.model.errors import GuardError, InputError
from guard402.model.networks import EVM
from guard402.purchase.ports import Order, Runtime, Signature
from guard402.schemes.evm import authorization as eip3009
from guard402.schemes.evm.authorization import Authorization

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_HEX_KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")

_Sign = Callable[[Authorization, Asset, Runtime], Awaitable[bytes]]


class EvmSigner:
    """A wallet for every EVM network. Make one with `from_key` or `from_signer`."""

    family = EVM

    def __init__(self, address: str, sign: _Sign) -> None:
        self.address = checksummed(address)
        self._sign = sign

    def __repr__(self) -> str:
        return f"EvmSigner({self.address})"

    @classmethod
    def from_key(cls, key: str | bytes) -> Self:
        """`key` is 32 bytes, or 64 hex digits with or without 0x."""
        public_key, sign_digest = load_key(_key_bytes(key))

        async def sign(authorization: Authorization, asset: Asset, runtime: Runtime) -> bytes:
            return _encode(*_decode(sign_digest(authorization.digest(asset))))

        return cls(f"0x{keccak256(public_key)[-20:].hex()}", sign)

    @classmethod
    def from_signer(cls, signer: Any) -> Self:
        """Takes an eth-account `LocalAccount`, or the official x402 SDK's signer interface.

        That is `address`, and `sign_typed_data(domain, types, primary_type, message)`, which may
        be async. Each signature must recover to `address`, so contract wallets do not work.
        """
        address = str(getattr(signer, "address", ""))
        if not is_evm_address(address) or not hasattr(signer, "sign_typed_data"):
            message = "An outside signer needs an EVM `address` and a `sign_typed_data` method."
            raise InputError("bad_key", message)

        async def sign(authorization: Authorization, asset: Asset, runtime: Runtime) -> bytes:
            arguments = _typed_data(signer, authorization, asset)
            signed = await runtime.call(signer.sign_typed_data, *arguments)
            return verified(getattr(signed, "signature", signed), authorization, asset)

        return cls(address, sign)

    async def sign(self, order: Order, runtime: Runtime) -> Signature:
        authorization = Authorization(
            payer=self.address,
            payee=order.quote.option.pay_to,
            value=order.quote.amount,
            # Long past, so that no clock can find it early. Signing is deterministic, and this
            # also keeps each of a purchase's signatures different from all the others.
            valid_after=order.number,
            valid_before=order.valid_until,
            nonce=order.nonce,
        )
        signature = await self._sign(authorization, order.quote.asset, runtime)
        payload = {"signature": f"0x{signature.hex()}", "authorization": authorization.to_json()}
        return Signature(payload, order.valid_until)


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


def _typed_data(signer: Any, authorization: Authorization, asset: Asset) -> tuple[Any, ...]:
    from eth_account.signers.local import LocalAccount

    domain, message = eip3009.domain_of(asset), authorization.message()
    fields = [{"name": name, "type": kind} for name, kind in eip3009.FIELDS]
    if isinstance(signer, LocalAccount):
        return domain, {eip3009.PRIMARY_TYPE: fields}, message
    types = {eip3009.PRIMARY_TYPE: list(map(_SdkRecord, fields))}
    return _SdkRecord(domain), types, eip3009.PRIMARY_TYPE, message


class _SdkRecord(dict[str, Any]):
    """The official SDK's own signers take a dict here, and others read its types' attributes."""

    def __getattr__(self, name: str) -> Any:
        key = {"chain_id": "chainId", "verifying_contract": "verifyingContract"}.get(name, name)
        if key not in self:
            raise AttributeError(name)
        return self[key]


def verified(signature: str | bytes, authorization: Authorization, asset: Asset) -> bytes:
    from eth_keys.datatypes import Signature as Ecdsa

    raw = bytes.fromhex(signature.removeprefix("0x")) if isinstance(signature, str) else signature
    if len(raw) == 65:
        parity, r, s = _decode(raw)
        if s > _CURVE_ORDER // 2:  # Key services may return the twin that tokens reject.
            s, parity = _CURVE_ORDER - s, parity ^ 1
        key = Ecdsa(vrs=(parity, r, s)).recover_public_key_from_msg_hash(
            authorization.digest(asset)
        )
        if key.to_address() == authorization.payer.lower():
            return _encode(parity, r, s)
    failed = reasons.SIGNER_FAILED
    message = f"the signer's signature does not recover to its address {authorization.payer}"
    raise GuardError(failed.slug, message, failed.fix)


def load_key(secret: bytes) -> tuple[bytes, Callable[[bytes], bytes]]:
    """The 64-byte public key, and a function from a digest to r, s and a parity byte."""
    if find_spec("coincurve"):
        # eth-keys would use it too, but is slow to import and sets the key up for each signature.
        import coincurve

        fast = coincurve.PrivateKey(secret)
        public = fast.public_key.format(compressed=False)[1:]
        return public, lambda digest: fast.sign_recoverable(digest, hasher=None)
    from eth_keys.datatypes import PrivateKey

    key = PrivateKey(secret)
    return key.public_key.to_bytes(), lambda digest: key.sign_msg_hash(digest).to_bytes()
