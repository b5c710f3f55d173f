"""Which headers cross the gateway, and what a prefix does to those that name a place."""

import re
from urllib.parse import unquote

import httpx

from guard402.dialects.challenge import OTHER_CHALLENGE_HEADER
from guard402.dialects.http import PAYMENT_HEADERS, RECEIPT_HEADERS
from guard402.facade.roster import TOKEN_PATTERN
from guard402.model.challenge import CHALLENGE_HEADER, SIGN_IN_HEADER
from guard402.serving.gateway.admission import credential_in
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.streams import Headers
from guard402.serving.gateway.targets import Origin, Target

_HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-connection", "proxy-authenticate", "proxy-authorization"),
    *("te", "trailer", "transfer-encoding", "upgrade"),
)
_PAYMENT = (
    *(*PAYMENT_HEADERS.values(), *RECEIPT_HEADERS.values()),
    *(CHALLENGE_HEADER, OTHER_CHALLENGE_HEADER, SIGN_IN_HEADER),
)
_NEVER_PASSED = frozenset(name.lower().encode() for name in (*_HOP_BY_HOP, *_PAYMENT))
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_COOKIE_PLACE = re.compile(rb"(?i);\s*(?:domain\s*=[^;]*|secure\s*(?=;|$)|path\s*=\s*([^;]*))")


def holds_token(text: str, token: str) -> bool:
    """Any agent's token counts, since a program may have been given two."""
    return token in text or TOKEN_PATTERN.search(unquote(text).lower()) is not None


def for_seller(incoming: Incoming, target: Target, token: str) -> Headers:
    headers = [(b"Host", target.origin.authority.encode())]
    for name, value in _end_to_end(incoming.headers):
        text = value.decode("latin-1")
        is_secret = holds_token(f"{name.decode()} {text} {credential_in(text)}", token)
        if not is_secret and name.lower() not in (b"host", b"expect"):
            headers.append((name, value))
    if incoming.length is None:
        headers.append((b"Transfer-Encoding", b"chunked"))
    if (incoming.header("upgrade") or "").lower() == "websocket":
        headers += _WEBSOCKET
    return headers


def for_agent(response: httpx.Response, target: Target) -> Headers:
    headers = _end_to_end(response.headers.raw)
    if "transfer-encoding" in response.headers:
        headers = without(headers, b"content-length")
    if response.status_code == 101:
        headers += _WEBSOCKET
    if target.prefix is None:
        return headers
    return [(name, _behind_prefix(name.lower(), value, target)) for name, value in headers]


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def _end_to_end(headers: Headers) -> Headers:
    listed = b",".join(value for name, value in headers if name.lower() == b"connection")
    # A body that lost its length would be read as the next message.
    dropped = _NEVER_PASSED | set(map(bytes.strip, listed.lower().split(b","))) - {
        b"content-length"
    }
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in dropped and not name.lower().startswith(b"guard402-")
    ]


def _behind_prefix(name: bytes, value: bytes, target: Target) -> bytes:
    if name == b"set-cookie":
        return _scoped_cookie(value, target)
    if name != b"location" or (url := target.resolve(value.decode(errors="replace"))) is None:
        return value
    if Origin.of(url) == target.origin:
        return f"{target.prefix}/{url}".encode()
    # Through the gateway, the client would not see that it must keep its credentials back.
    return str(url).encode() if value.startswith(b"//") else value


def _scoped_cookie(cookie: bytes, target: Target) -> bytes:
    """To the agent's jar all sellers are one host, so only a path keeps their cookies apart."""
    paths = [path for path in _COOKIE_PLACE.findall(cookie) if path.startswith(b"/")]
    cookie = _COOKIE_PLACE.sub(b"", cookie)
    if not paths and target.url.path != "/":
        return cookie  # By default it has the request's folder, which is under the origin.
    return b"%b; Path=/%b%b" % (cookie, str(target.origin).encode(), paths[-1] if paths else b"/")
