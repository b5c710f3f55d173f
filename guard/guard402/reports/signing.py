"""Ed25519 signatures over a report's RFC 8785 form, which has `kid` and omits `signature`."""

import base64
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import rfc8785
from solders.keypair import Keypair
from solders.pubkey import Pubkey
from solders.signature import Signature

from guard402.model.encoding import object_at, text_at
from guard402.model.json_form import JsonForm
from guard402.model.text import excerpt, quoted
from guard402.reports.exact_json import load_exact

_SAFE_INTEGER = 2**53 - 1

KeySet = list[tuple[str, Pubkey]]  # pairs of kid and key; merged sets may repeat a kid


@dataclass(frozen=True, slots=True)
class Verification(JsonForm):
    """Whether a trusted key signed exactly this report. It is truthy only if one did.

    Attributes:
        reason: "valid", or why the report is not.
        message: The same in a sentence.
        kid: The id of the key that the report names, if it is signed.
    """

    reason: Literal["valid", "malformed", "unsigned", "unknown_key", "bad_signature"]
    message: str
    kid: str | None = None

    _also_json = ("valid",)

    @property
    def valid(self) -> bool:
        """Whether the signature is valid."""
        return self.reason == "valid"

    def __bool__(self) -> bool:
        return self.valid


class ReportKey:
    def __init__(self, seed: bytes) -> None:
        self._pair = Keypair.from_seed(seed)
        public = {"kty": "OKP", "crv": "Ed25519", "x": _encode(bytes(self._pair.pubkey()))}
        thumbprint = hashlib.sha256(rfc8785.dumps(public)).hexdigest()  # RFC 7638
        self.kid = f"guard402-{thumbprint[:16]}"
        self.jwk = {"kid": self.kid, **public, "alg": "EdDSA", "use": "sig"}

    def sign(self, report: Mapping[str, Any]) -> dict[str, Any]:
        body = _portable(_without_signature(report) | {"kid": self.kid})
        signature = self._pair.sign_message(rfc8785.dumps(body))
        return {**body, "signature": _encode(bytes(signature))}


def read_key_set(document: Any) -> KeySet:
    """Returns the Ed25519 keys of a JWKS, and ignores other types. Raises ValueError."""
    entries = object_at(document).get("keys")
    keys = []
    for number, entry in enumerate(map(object_at, entries if isinstance(entries, list) else ())):
        if (entry.get("kty"), entry.get("crv")) == ("OKP", "Ed25519"):
            kid, public = text_at(entry, "kid"), _decode(text_at(entry, "x"), 32)
            if not (kid and public):
                raise ValueError(f"keys[{number}] needs a kid, and an x of 32 bytes in base64url")
            keys.append((kid, Pubkey(public)))
    if not keys:
        raise ValueError('it has no key with kty "OKP" and crv "Ed25519" in a list named "keys"')
    return keys


def verify(report: bytes | Mapping[str, Any], keys: KeySet) -> Verification:
    try:
        document = load_exact(report, _double) if isinstance(report, bytes) else report
        if not isinstance(document, Mapping):
            raise ValueError("it is not a JSON object")
        signed_bytes = rfc8785.dumps(_without_signature(document))
    except (ValueError, RecursionError) as error:
        return Verification("malformed", f"This cannot be a signed report: {excerpt(error, 300)}.")
    kid, text = document.get("kid"), document.get("signature")
    if not (isinstance(kid, str) and isinstance(text, str)):
        return Verification("unsigned", "The report has no kid and signature.")
    candidates = [key for name, key in keys if name == kid]
    if not candidates:
        message = f"No trusted key has the kid {quoted(kid)}. Ask the signer for their key set."
        return Verification("unknown_key", message, kid)
    signature = _decode(text, 64)
    if signature and any(Signature(signature).verify(key, signed_bytes) for key in candidates):
        return Verification("valid", f"The report is as the key {quoted(kid)} signed it.", kid)
    return Verification("bad_signature", f"This is not what the key {quoted(kid)} signed.", kid)


def _without_signature(report: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in report.items() if name != "signature"}


def _double(text: str) -> float:
    """Parses a number, and rejects one that a double cannot hold exactly.

    RFC 8785 signs the nearest double, so any further digits could be changed unnoticed.
    """
    number = float(text)
    if not math.isfinite(number) or Decimal(text) != Decimal(repr(number)):
        raise ValueError(f"a signature cannot cover every digit of the number {excerpt(text)}")
    return number


def _portable(value: Any) -> Any:
    """Turns values that RFC 8785 cannot hold into text. Sellers can put them in a report."""
    if isinstance(value, Mapping):
        return {_portable(name): _portable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item) for item in value]
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    return str(value) if isinstance(value, int) and abs(value) > _SAFE_INTEGER else value


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _decode(text: str, size: int) -> bytes | None:
    try:
        data = base64.urlsafe_b64decode(text + "==")
    except ValueError:
        return None
    # The decoder skips stray characters and spare bits, so many texts give the same bytes.
    return data if len(data) == size and _encode(data) == text else None
