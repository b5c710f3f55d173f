"""Asks a signer that holds its key elsewhere, in the form that its library takes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from eth_account.messages import defunct_hash_message, encode_defunct, encode_typed_data
from eth_account.signers.base import BaseAccount

from guard402.model import reasons
from guard402.model.addresses import checksummed, is_evm_address
from guard402.model.errors import InputError
from guard402.purchase.ports import Runtime
from guard402.schemes.evm.eip712 import DOMAIN_TYPES, TypedData


def address_of(signer: Any) -> str:
    """Raises InputError if the signer is of no kind that we can ask."""
    address = str(getattr(signer, "address", ""))
    can_sign = hasattr(signer, "sign_typed_data") or isinstance(signer, BaseAccount)
    if not (is_evm_address(address) and can_sign):
        message = "An outside signer needs an EVM `address` and a `sign_typed_data` method."
        raise InputError("bad_key", message)
    if _is_from_cdp(signer) and hasattr(signer, "owners"):
        raise InputError(
            "bad_key",
            "A cdp-sdk smart account needs a `network` and an `rpc_url` for each signature.",
            "Pass its owner, or an object of your own whose `sign_typed_data` adds the two.",
        )
    return checksummed(address)


async def signature_of(signer: Any, payload: TypedData | str, runtime: Runtime) -> bytes:
    """What the signer gives for typed data or for text. Nothing has checked it yet."""
    if isinstance(payload, str):
        signed = await runtime.call(_message_call(signer, payload))
    else:
        signed = await runtime.call(_typed_data_call(signer, payload))
    signature = getattr(signed, "signature", signed)
    if isinstance(signature, bytes | bytearray):
        return bytes(signature)
    if isinstance(signature, str):
        with suppress(ValueError):
            return bytes.fromhex(signature.removeprefix("0x"))
    raise reasons.SIGNER_FAILED.error("the signer's signature is neither bytes nor hex")


def _typed_data_call(signer: Any, typed: TypedData) -> Callable[[], Any]:
    """The call of `sign_typed_data`. eth-account, cdp-sdk and x402 each take other arguments."""
    types = {
        struct: [_SdkRecord(name=name, type=kind) for name, kind in fields]
        for struct, fields in typed.types.items()
    }
    domain = _SdkRecord(typed.domain)
    domain_type = [{"name": name, "type": DOMAIN_TYPES[name]} for name in domain]
    all_types = {"EIP712Domain": domain_type, **types}
    primary, message = typed.primary_type, typed.message
    if isinstance(signer, BaseAccount):
        # Given the parts one by one, an account has to guess which struct is the primary one.
        whole = {"domain": domain, "types": all_types, "primaryType": primary, "message": message}
        if hasattr(signer, "sign_typed_data"):
            return partial(signer.sign_typed_data, full_message=whole)
        # The base class promises only this method, which takes typed data too.
        return partial(signer.sign_message, encode_typed_data(full_message=whole))
    if _is_from_cdp(signer):
        return partial(signer.sign_typed_data, typed.domain, all_types, primary, _as_json(message))
    return partial(signer.sign_typed_data, domain, types, primary, message)


def _message_call(signer: Any, text: str) -> Callable[[], Any]:
    """The call that signs text by EIP-191. Raises GuardError if the signer cannot."""
    if not hasattr(signer, "sign_message"):
        message = "the signer has no `sign_message` method, which signing in needs"
        raise reasons.SIGNER_FAILED.error(message)
    if _is_from_cdp(signer):
        # Its `sign_message` posts the text as bare hex digits, to a route that takes plain text.
        return partial(signer.unsafe_sign_hash, defunct_hash_message(text=text))
    if isinstance(signer, BaseAccount):
        return partial(signer.sign_message, encode_defunct(text=text))
    return partial(signer.sign_message, message=text)


def _is_from_cdp(signer: Any) -> bool:
    return any(base.__module__.startswith("cdp.") for base in type(signer).__mro__)


def _as_json(value: Any) -> Any:
    """cdp-sdk posts the message as it is. JSON has no bytes, and a server may round its numbers."""
    if isinstance(value, dict):
        return {name: _as_json(field) for name, field in value.items()}
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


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
