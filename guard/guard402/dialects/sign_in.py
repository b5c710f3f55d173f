"""x402's sign-in-with-x extension: what a challenge asks us to sign, and the header that answers.

Nothing of the seller's is signed unchecked. Its `statement` and `requestId` are free text, which
could say anything in our name, so they are left out. The official sellers rebuild the message from
the header, and take one without them.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guard402.dialects.challenge import from_documents
from guard402.model import limits, reasons
from guard402.model.challenge import SIGN_IN, Challenge
from guard402.model.encoding import dump_json, load_json, object_at, text_at
from guard402.model.errors import GuardError
from guard402.model.redaction import redacted
from guard402.model.request import DEFAULT_PORTS, RequestFacts
from guard402.model.settings import CAIP2
from guard402.model.text import quoted
from guard402.model.times import iso

_NONCE = re.compile(r"[A-Za-z0-9]{8,}")  # EIP-4361
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_PATH_AND_QUERY = re.compile(r"(?:[\w.~:/?@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)  # RFC 3986


@dataclass(frozen=True, slots=True)
class SignInOffer:
    fields: dict[str, Any]  # of the message, under the header's names, without chain and address
    chains: Sequence[tuple[str, str]]  # each chain's id, with the type of signature that it takes


def read_offer(challenge: Challenge, request: RequestFacts, now: float) -> SignInOffer:
    """Checks the fields against the origin that answered. Raises GuardError if one is unsafe."""
    info = object_at(challenge.extensions, SIGN_IN, "info")
    for name in ("statement", "requestId"):
        if re.search(r"[\0-\x1f\x7f-\x9f]", text_at(info, name)):
            raise _unsafe(f"its {name} has a control character")
    if info.get("version") != "1":
        raise _unsafe("its version is not 1")
    fields: dict[str, Any] = {
        "domain": _domain(info, request),
        "uri": _own_url(info.get("uri"), "uri", request),
        "version": "1",
        "nonce": _nonce(info),
        **_times(info, now),
    }
    if resources := _resources(info, request):
        fields["resources"] = resources
    return SignInOffer(fields, _chains(challenge))


def without_echo(challenge: Challenge, secrets: Sequence[str]) -> Challenge:
    """The challenge that answered a sign-in, without what it repeats of it. It will be stored."""
    documents = dump_json([challenge.header, challenge.body])
    if (cut := redacted(documents, secrets)) == documents:
        return challenge
    header, body = load_json(cut)
    return from_documents(header, body, challenge.header_bytes)


def _unsafe(what: str) -> GuardError:
    return reasons.SIGN_IN_FAILED.error(what)


def _authorities(request: RequestFacts) -> list[str]:
    """The ways to write the host and port that answered."""
    authority = request.authority
    if re.search(r":[0-9]+$", authority):
        return [authority]
    return [authority, f"{authority}:{DEFAULT_PORTS[request.scheme]}"]


def _domain(info: dict[str, Any], request: RequestFacts) -> str:
    domain, ours = text_at(info, "domain"), _authorities(request)
    if not domain.isascii() or domain.lower() not in ours:
        raise _unsafe(f"its domain is {quoted(request.redacted(domain))}, and not {ours[0]}")
    return domain


def _own_url(url: object, name: str, request: RequestFacts) -> str:
    """A URL at this origin. One that a message cannot hold as it is gives way to the origin."""
    origins = "|".join(re.escape(f"{request.scheme}://{each}") for each in _authorities(request))
    match = isinstance(url, str) and re.fullmatch(f"(?ai:{origins})([/?#].*)?", url)
    if not match or not match[0].isprintable():
        raise _unsafe(f"its {name} is not a plain URL at {request.origin}")
    # Honest sellers repeat our own URL here, however long it is, and some decode its path.
    is_short = len(match[0]) <= limits.SIGN_IN_FIELD_CHARACTERS
    is_plain = is_short and _PATH_AND_QUERY.fullmatch(match[1] or "")
    return match[0] if is_plain else f"{request.origin}/"


def _resources(info: dict[str, Any], request: RequestFacts) -> list[str]:
    """A resource elsewhere, such as a `urn:recap:`, could delegate rights that we hold there."""
    listed = info.get("resources") or []
    if not isinstance(listed, list) or len(listed) > limits.SIGN_IN_RESOURCES:
        raise _unsafe(f"its resources are not a list of {limits.SIGN_IN_RESOURCES} at most")
    return [_own_url(resource, "resource", request) for resource in listed]


def _nonce(info: dict[str, Any]) -> str:
    nonce, most = text_at(info, "nonce"), limits.SIGN_IN_FIELD_CHARACTERS
    if len(nonce) > most or not _NONCE.fullmatch(nonce):
        raise _unsafe(f"its nonce is not 8 to {most} letters and digits")
    return nonce


def _times(info: dict[str, Any], now: float) -> dict[str, str]:
    """`issuedAt` stays the seller's, which rejects a time that is ahead of its own clock."""
    issued = _moment(info, "issuedAt")
    if abs(now - issued) > limits.SIGN_IN_AGE_SECONDS:
        raise _unsafe(f"its issuedAt is over {limits.SIGN_IN_AGE_SECONDS} s from this clock")
    expiry = max(now, issued) + limits.SIGN_IN_VALIDITY_SECONDS
    times = {"issuedAt": info["issuedAt"], "expirationTime": iso(expiry)}
    if info.get("expirationTime") is not None:
        sellers_expiry = _moment(info, "expirationTime")
        if sellers_expiry <= issued:
            raise _unsafe("it has expired")
        if sellers_expiry < expiry:
            times["expirationTime"] = info["expirationTime"]
    return times


def _moment(info: dict[str, Any], name: str) -> float:
    if _TIME.fullmatch(text := text_at(info, name)):
        with suppress(ValueError):
            return datetime.fromisoformat(text).timestamp()
    raise _unsafe(f"its {name} is not a time with a zone")


def _chains(challenge: Challenge) -> list[tuple[str, str]]:
    listed = object_at(challenge.extensions, SIGN_IN).get("supportedChains")
    entries = map(object_at, listed if isinstance(listed, list) else ())
    chains = ((text_at(entry, "chainId"), text_at(entry, "type")) for entry in entries)
    return [chain for chain in dict.fromkeys(chains) if CAIP2.fullmatch(chain[0])]
