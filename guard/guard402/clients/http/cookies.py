"""Carries a 402's cookies on, since the client never sees that response."""

from collections.abc import Iterable
from email.message import Message
from http.cookiejar import CookieJar
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

from guard402.clients.http.facts import header_pairs


def cookie_header(request: Any, set_cookies: Iterable[str]) -> str | None:
    """The request's Cookie header with these cookies in it. None if they change nothing."""
    headers = Message()
    for cookie in set_cookies:
        headers["set-cookie"] = cookie
    # A jar decides which of them apply, by their domain, path, expiry and Secure flag.
    bare, jar = Request(str(request.url)), CookieJar()
    response: Any = SimpleNamespace(info=lambda: headers)
    jar.extract_cookies(response, bare)
    jar.add_cookie_header(bare)
    new = _pairs([bare.get_header("Cookie", "")])
    names = {pair.partition("=")[0] for pair in new}
    old = _pairs(value for name, value in header_pairs(request.headers) if name == "cookie")
    kept = [pair for pair in old if pair.partition("=")[0] not in names]
    return "; ".join([*kept, *new]) if new else None


def _pairs(headers: Iterable[str]) -> list[str]:
    return list(filter(None, map(str.strip, "; ".join(headers).split(";"))))
