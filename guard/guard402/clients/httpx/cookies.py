"""Carries a 402's cookies on, since the client never sees that response."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from httpx import Request, Response


def cookie_header(library: Any, request: "Request", paywall: "Response") -> str | None:
    """The request's Cookie header with the 402's cookies in it. None if they change nothing."""
    if not (given := _set_cookies(paywall)):
        return None
    # A jar decides which of them apply, by their domain, path, expiry and Secure flag.
    bare, jar = library.Request(request.method, request.url), library.Cookies()
    jar.extract_cookies(library.Response(402, headers=given, request=bare))
    jar.set_cookie_header(bare)
    new = _pairs(bare)
    names = {pair.partition("=")[0] for pair in new}
    kept = [pair for pair in _pairs(request) if pair.partition("=")[0] not in names]
    return "; ".join([*kept, *new]) if new else None


def pass_to_jar(library: Any, paywall: "Response", response: "Response") -> None:
    """The client fills its jar from the response that it gets, and the later cookie wins."""
    if earlier := _set_cookies(paywall):
        response.headers = library.Headers([*earlier, *response.headers.raw])


def _set_cookies(paywall: "Response") -> list[tuple[bytes, bytes]]:
    """Leaves out any that is not ASCII: in the jar, it would make each later request raise."""
    headers = paywall.headers.raw
    return [pair for pair in headers if pair[0].lower() == b"set-cookie" and pair[1].isascii()]


def _pairs(request: "Request") -> list[str]:
    pairs = "; ".join(request.headers.get_list("cookie")).split(";")
    return list(filter(None, map(str.strip, pairs)))
