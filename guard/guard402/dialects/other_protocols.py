"""Names what an answer asks for, when that is not an x402 payment."""

import re
from collections.abc import Mapping

from guard402.model import reasons
from guard402.model.challenge import SIGN_IN

_MPP = "MPP (the Machine Payments Protocol)"
_PROTOCOLS = {"payment": _MPP, "l402": "L402 (Lightning)", "lsat": "L402 (Lightning, as LSAT)"}
_MPP_PROBLEM = b"paymentauth.org/problems/"
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"?')
# A scheme begins the header or follows a comma, as a parameter does, but has no equals sign.
_SCHEME = re.compile(rf"(?i)(?:^|,)\s*({'|'.join(_PROTOCOLS)})(?![\w-]|\s*=)")


def payment_schemes(www_authenticate: str) -> list[str]:
    """The schemes in that header that ask for a payment, in lower case."""
    return [scheme.lower() for scheme in _SCHEME.findall(_QUOTED.sub("", www_authenticate))]


def other_demand(headers: Mapping[str, str], body: bytes) -> str | None:
    """A clause that says what the seller wants, if we know it. Header names are in lower case."""
    named = [_PROTOCOLS[scheme] for scheme in payment_schemes(headers.get("www-authenticate", ""))]
    if not named and _MPP_PROBLEM in body:
        named = [_MPP]
    if named:
        protocols = " or ".join(dict.fromkeys(named))
        return f"it asks for payment by {protocols}, and guard402 pays only x402"
    return reasons.ASKS_TO_SIGN_IN if f'"{SIGN_IN}"'.encode() in body else None
