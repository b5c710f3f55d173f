"""Turns what a user knows of a payment into a question for the chain.

No message repeats its input: it may be a payment header, which whoever reads it can cash.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from guard402.audit.chain_evidence import LATEST_TIME, Question
from guard402.chains.evm_answers import is_word
from guard402.protocol import limits
from guard402.protocol.addresses import is_evm_address
from guard402.protocol.assets import AssetTable
from guard402.protocol.encoding import decode_header, object_at, text_at
from guard402.protocol.errors import InputError
from guard402.protocol.networks import BASE, EVM, family_of, network_name
from guard402.protocol.option import Option, parse_amount
from guard402.protocol.payload import PAYMENT_HEADERS
from guard402.protocol.settings import parse_network
from guard402.protocol.text import excerpt

REFERENCE_CHARACTERS = 256 * limits.KIB

_HEADER_NAME = re.compile(rf"^(?:{'|'.join(PAYMENT_HEADERS.values())})\s*:", re.IGNORECASE)
_PAYMENT_ID = re.compile(r"pay_\w{1,60}", re.ASCII)
_FORMS = "Give a payment id, a transaction hash, a payment header, or a payer and a nonce."


@dataclass(frozen=True, slots=True)
class Reference:
    payment_id: str | None = None
    transaction: str | None = None
    payer: str | None = None
    nonce: str | None = None
    valid_before: int | None = None
    network: str | None = None
    asset: str | None = None
    authorized: tuple[int, str] | None = None
    accepted: tuple[int, str] | None = None

    def question(self, table: AssetTable, rpc_networks: Sequence[str]) -> Question:
        """For a payment that the ledger does not have."""
        network = self.network or _only_network(rpc_networks)
        terms = self.accepted or self.authorized
        return Question(
            network=network,
            assets=self._tokens(table, network),
            payer=self.payer,
            nonce=self.nonce,
            transaction=self.transaction,
            valid_before=self.valid_before,
            terms=(terms,) if terms else (),
            terms_source="payment_payload" if terms else "none",
            authorized=self.authorized,
        )

    def _tokens(self, table: AssetTable, network: str) -> tuple[str, ...]:
        name = excerpt(network_name(network))
        if family_of(network) != EVM:
            raise InputError("unsupported_network", f"{name} is not an EVM network.")
        tokens = [
            asset
            for asset in table
            if asset.network == network
            and (self.nonce is None or asset.standard == "eip3009")
            and self.asset in (None, asset.address.lower(), asset.symbol.lower())
        ]
        if not tokens:
            message = f"guard402 knows no such EIP-3009 token on {name}."
            raise InputError("unsupported_asset", message, "List it in policy.assets.")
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
    if not (reference.payment_id or reference.transaction or reference.nonce):
        raise InputError("missing_reference", "No payment was named.", _FORMS)
    return reference


def _read_text(text: str) -> dict[str, Any]:
    if len(text) > REFERENCE_CHARACTERS:
        size = REFERENCE_CHARACTERS // limits.KIB
        raise InputError("bad_payload", f"That is over the limit of {size} KiB.", _FORMS)
    lowered = text.lower()
    if not text:
        return {}
    if _PAYMENT_ID.fullmatch(lowered):
        return {"payment_id": lowered}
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
    signed = object_at(payment, "payload", "authorization")
    amount, payee = parse_amount(str(signed.get("value"))), text_at(signed, "to").lower()
    # Other methods settle in another contract, so the token would call their nonce unused.
    if option.method != "eip3009" or amount is None or not is_evm_address(payee):
        raise InputError("bad_payload", "That header holds no EIP-3009 payment on an EVM network.")
    found = _authorization(signed.get("from"), signed.get("nonce")) | {
        "valid_before": _expiry(signed.get("validBefore")),
        "network": option.network,
        "authorized": (amount, payee),
        "accepted": None if option.amount is None else (option.amount, option.payee),
    }
    return found | ({"asset": option.asset.lower()} if option.asset else {})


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


def _only_network(rpc_networks: Sequence[str]) -> str:
    networks = [network for network in rpc_networks if family_of(network) == EVM] or [BASE]
    if len(networks) > 1:
        message = "That payment is not in the ledger, and RPCs are set for several networks."
        raise InputError("missing_network", message, "Name one, for example: --network base")
    return networks[0]
