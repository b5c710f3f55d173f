"""Which of a seller's response headers a model may see."""

from collections.abc import Callable, Mapping

from guard402.model import limits

# A list of what is safe, since a cookie, a payment or a sign-in can come under any name.
# Those that lead to the content come first, so that the size limit never costs them their place.
_NAMES = (
    *("location", "operation-location", "content-location", "retry-after", "link"),
    *("etag", "last-modified", "content-range", "accept-ranges"),
    *("content-disposition", "content-language", "cache-control", "expires", "age", "allow"),
    *("preference-applied", "deprecation", "sunset", "x-total-count"),
    *("request-id", "x-request-id", "ratelimit"),
)
_RATE_LIMITS = ("ratelimit-", "x-ratelimit-", "x-rate-limit-")


def safe_headers(headers: Mapping[str, str], redacted: Callable[[str], str]) -> dict[str, str]:
    """Takes names in lower case. One that does not fit is left out, since half a URL is no use."""
    names = [name for name in _NAMES if name in headers]
    # A name is the seller's text too, and could end in the signature.
    names += [name for name in headers if name.startswith(_RATE_LIMITS) and redacted(name) == name]
    shown, room = {}, limits.TOOL_HEADER_CHARACTERS
    for name in names:
        value = redacted(headers[name])
        if (size := len(name) + len(value)) <= room:
            shown[name], room = value, room - size
    return shown
