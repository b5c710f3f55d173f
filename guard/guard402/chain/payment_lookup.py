"""Turns what a user knows of a payment into a question for the chain.

No message repeats its input: it may be a payment header, which whoever reads it can cash.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from guard402.dialects.http import PAYMENT_HEADERS
from guard402.model import limits
from guard402.model.addresses import is_evm_address, is_solana_address
from guard402.model.assets import Asset, AssetTable
from guard402.model.chain_evidence import LATEST_TIME, Question, SignedTransfer
from guard402.model.encoding import decode_header, object_at, text_at
from guard402.model.errors import InputError
from guard402.model.networks import BASE, EVM, SOLANA, SOLANA_MAINNET, family_of, network_name
from guard402.model.option import Option, parse_amount
from guard402.model.settings import parse_network
from guard402.model.text import excerpt
from guard402.schemes.evm.answers import is_word
from guard402.schemes.evm.authorization import Authorization
from guard402.schemes.evm.permit2.contracts import scheme_of
from guard402.schemes.evm.wallet import recovered

_HEADER_NAME = re.compile(rf"^(?:{'|'.join(PAYMENT_HEADERS.values())})\s*:", re.IGNORECASE)
_PAYMENT_ID = re.compile(r"pay_\w{1,60}", re.ASCII)
_SOLANA_SIGNATURE = re.compile(r"[1-9A-HJ-NP-Za-km-z]{64,88}")
_NO_EVM_PAYMENT = "That header holds no EIP-3009 or Permit2 payment on an EVM network."
_FORMS = "Give a payment id, a transaction hash, a payment header, or a payer and a nonce."


@dataclass(frozen=True, slots=True)
class Reference:
    """What a user knows of a payment: its id, its hash, its payer and nonce, or its header."""

    payment_id: str | None = None
    transaction: str | None = None
    payer: str | None = None
    nonce: str | None = None
    valid_before: int | None = None
    network: str | None = None
    asset: str | None = None
    scheme: str | None = None  # its stored id, if it is not the network's usual one
    authorized: tuple[int, str] | None = None
    accepted: tuple[int, str] | None = None
    signed: SignedTransfer | None = field(default=None, repr=False)
    # A v1 header names no token, but its signature fits only one.
    is_signed_for: Callable[[Asset], bool] = field(default=lambda asset: True, repr=False)

    @property
    def family(self) -> str:
        on_solana = self.signed or _SOLANA_SIGNATURE.fullmatch(self.transaction or "")
        return SOLANA if on_solana else EVM

    def question(self, table: AssetTable, rpc_networks: Sequence[str]) -> Question:
        """Builds the question about a payment that the ledger does not have."""
        network = self.network or _only_network(self.family, rpc_networks)
        terms = self.accepted or self.authorized
        return Question(
            network=network,
            assets=self._tokens(table, network),
            payer=self.payer,
            nonce=self.nonce,
            transaction=self.transaction,
            # Another wallet's Solana transaction may use a durable nonce, and so never expire.
            valid_before=None if self.signed else self.valid_before,
            terms=(terms,) if terms else (),
            terms_source="payment_payload" if terms else "none",
            authorized=self.authorized,
            signed=self.signed,
            scheme=self.scheme,
        )

    def _tokens(self, table: AssetTable, network: str) -> tuple[str, ...]:
        name = excerpt(network_name(network))
        if family_of(network) != self.family:
            kind = "an EVM" if self.family == EVM else "a Solana"
            raise InputError("unsupported_network", f"{name} is not {kind} network.")
        by_eip3009 = self.nonce is not None and self.scheme is None
        tokens = [
            asset
            for asset in table
            if asset.network == network
            and (asset.standard == "eip3009" or not by_eip3009)
            and self.asset in (None, asset.address.lower(), asset.symbol.lower())
            and (self.asset is not None or self.is_signed_for(asset))
        ]
        if not tokens:
            message = f"guard402 knows no such {'EIP-3009 ' if by_eip3009 else ''}token on {name}."
            raise InputError(
                "unsupported_asset", message, "List it in policy.assets, or name it with --asset."
            )
        if self.nonce and len(tokens) > 1:
            # Every other token would call the nonce unused, and so safe to sign again.
            symbols = ", ".join(asset.symbol for asset in tokens)
            message = f"Each token keeps its own nonces, and {name} has {symbols}."
            raise InputError("missing_asset", message, "Name one with --asset.")
        return tuple(asset.address for asset in tokens)


def read_reference(
    text: str | None,
    payer: str | None,
    nonce: str | None,
    valid_before: int | str | None,
    network: str | None,
    asset: str | None,
) -> Reference:
    given = _authorization(payer, nonce) if payer is not None or nonce is not None else {}
    if valid_before is not None:
        given["valid_before"] = _expiry(valid_before)
    if network is not None:
        given["network"] = parse_network(network)
    if asset is not None:
        given["asset"] = asset.strip().lower()
    found = _read_text((text or "").strip())
    for name in found.keys() & given.keys():
        if found[name] != given[name]:
            raise InputError("inconsistent", f"Two different values were given for {name}.")
    reference = Reference(**given | found)
    if reference.nonce and reference.family == SOLANA:
        raise InputError("inconsistent", "A Solana payment is not asked for by payer and nonce.")
    if not (reference.payment_id or reference.transaction or reference.nonce or reference.signed):
        raise InputError("missing_reference", "No payment was named.", _FORMS)
    return reference


def _read_text(text: str) -> dict[str, Any]:
    if len(text) > limits.REFERENCE_CHARACTERS:
        size = limits.REFERENCE_CHARACTERS // limits.KIB
        raise InputError("bad_payload", f"That is over the limit of {size} KiB.", _FORMS)
    lowered = text.lower()
    if not text:
        return {}
    if _PAYMENT_ID.fullmatch(lowered):
        return {"payment_id": lowered}
    if _SOLANA_SIGNATURE.fullmatch(text):
        return {"transaction": _solana_signature(text)}
    if not lowered.startswith("0x"):
        return _read_header(_HEADER_NAME.sub("", text))
    if len(words := lowered.split()) == 2:
        return _authorization(*words)
    if not is_word(lowered):
        raise InputError("bad_tx_hash", "A transaction hash is 0x and 64 hex digits.", _FORMS)
    return {"transaction": lowered}


def _read_header(header: str) -> dict[str, Any]:
    try:
        payment = decode_header(header)
    except ValueError:
        message = "That is not a payment id, a hash or a payment header (base64 of JSON)."
        raise InputError("bad_payload", message, _FORMS) from None
    option = Option.read(0, object_at(payment, "accepted") or payment)  # v1 has no `accepted`
    if option.family == SOLANA:
        return _solana_payment(header, option)
    if signed := object_at(payment, "payload", "permit2Authorization"):
        return _permit2_payment(signed, option)
    signed = object_at(payment, "payload", "authorization")
    amount, payee = parse_amount(str(signed.get("value"))), text_at(signed, "to").lower()
    # Other methods settle in another contract, so the token would call their nonce unused.
    if option.method != "eip3009" or amount is None or not is_evm_address(payee):
        raise InputError("bad_payload", _NO_EVM_PAYMENT)
    found: dict[str, Any] = _authorization(signed.get("from"), signed.get("nonce")) | {
        "valid_before": _expiry(signed.get("validBefore")),
        "network": option.network,
        "authorized": (amount, payee),
        "accepted": None if option.amount is None else (option.amount, option.payee),
    }
    if option.asset:
        return found | {"asset": option.asset.lower()}
    valid_after = parse_amount(str(signed.get("validAfter"))) or 0
    authorization = Authorization(
        found["payer"], payee, amount, valid_after, found["valid_before"], found["nonce"]
    )
    signature = text_at(object_at(payment, "payload"), "signature")
    return found | {"is_signed_for": partial(_recovers, signature, authorization)}


def _permit2_payment(signed: dict[str, Any], option: Option) -> dict[str, Any]:
    permitted, scheme = object_at(signed, "permitted"), scheme_of(text_at(signed, "spender"))
    amount, nonce = (parse_amount(str(n)) for n in (permitted.get("amount"), signed.get("nonce")))
    token, payee = text_at(permitted, "token"), text_at(object_at(signed, "witness"), "to")
    has_addresses = option.family == EVM and is_evm_address(token) and is_evm_address(payee)
    if not (scheme and has_addresses) or amount is None or nonce is None:
        raise InputError("bad_payload", _NO_EVM_PAYMENT)
    return _authorization(signed.get("from"), f"0x{nonce:064x}") | {
        "scheme": scheme,
        "valid_before": _expiry(signed.get("deadline")),
        "network": option.network,
        "asset": token.lower(),
        "authorized": (amount, payee.lower()),
        "accepted": None if option.amount is None else (option.amount, option.payee),
    }


def _recovers(signature: str, authorization: Authorization, asset: Asset) -> bool:
    try:
        raw = bytes.fromhex(signature.removeprefix("0x"))
    except ValueError:
        return False
    return recovered(raw, authorization.digest(asset), authorization.payer) is not None


def _solana_signature(text: str) -> str:
    from solders.keypair import Keypair
    from solders.signature import Signature

    try:
        raw = bytes(Signature.from_string(text))
    except ValueError:
        message = "A Solana signature is 64 bytes in base58, and an EVM hash starts with 0x."
        raise InputError("bad_tx_hash", message, _FORMS) from None
    # A private key looks just like a signature, and must not be sent to every RPC.
    if bytes(Keypair.from_seed(raw[:32]).pubkey()) == raw[32:]:
        raise InputError("bad_tx_hash", "That is a private key, and was sent nowhere.", _FORMS)
    return text


def _solana_payment(header: str, option: Option) -> dict[str, Any]:
    from guard402.schemes.solana.transaction import transfer_in_header

    signed = transfer_in_header(header)
    if signed is None:
        raise InputError("bad_payload", "That header holds no signed Solana token transfer.")
    has_terms = option.amount is not None and is_solana_address(option.pay_to)
    return {
        "signed": signed,
        "network": option.network,
        "asset": signed.mint.lower(),
        "accepted": (option.amount, option.pay_to) if has_terms else None,
    }


def _authorization(payer: object, nonce: object) -> dict[str, Any]:
    payer, nonce = (str(value).strip().lower() for value in (payer, nonce))
    if not is_evm_address(payer):
        raise InputError("bad_from", "A nonce needs its payer: 0x and 40 hex digits.")
    if not is_word(nonce):
        raise InputError("bad_nonce", "A payer needs a nonce: 0x and 64 hex digits.")
    return {"payer": payer, "nonce": nonce}


def _expiry(value: object) -> int:
    seconds = parse_amount(str(value).strip())
    if seconds is None:
        raise InputError("bad_valid_before", "valid_before is a whole number of Unix seconds.")
    return min(seconds, LATEST_TIME)


def _only_network(family: str, rpc_networks: Sequence[str]) -> str:
    usual = BASE if family == EVM else SOLANA_MAINNET
    networks = [network for network in rpc_networks if family_of(network) == family] or [usual]
    if len(networks) > 1:
        message = "That payment is not in the ledger, and RPCs are set for several networks."
        fix = f"Name one, for example: --network {network_name(usual)}"
        raise InputError("missing_network", message, fix)
    return networks[0]
