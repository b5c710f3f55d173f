"""Decides which URLs a service may be told about, and which it could reach."""

from contextlib import suppress
from urllib.parse import urlsplit

from guard402.io.destinations import AddressRefused, Destinations
from guard402.io.runtime import HttpRuntime
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.request import RequestFacts, describe_request
from guard402.opinions.services.answers import passed_over

_OPT_IN = "To let services see queries, set opinions.send_query = true, or pass --send-query."


def disclosable(service: str, url: str, method: str, send_query: bool) -> RequestFacts:
    """Returns the target without its fragment. Raises ServiceError if it may hold a secret."""
    try:
        target = describe_request(method, url.strip())
    except ValueError:
        target = None
    if target is None or target.scheme not in ("http", "https") or not target.host:
        raise InputError("bad_url", "The target is not a URL such as https://example.com/data.")
    if "@" in urlsplit(url).netloc:
        raise passed_over(service, "the URL holds credentials")
    if target.query and not send_query:
        raise passed_over(service, "the request has a query, which is not disclosed", _OPT_IN)
    return target


def check_reachable(service: str, url: str) -> None:
    try:
        Destinations().check_url(url)
    except AddressRefused as refusal:
        raise passed_over(service, refusal.message) from None


async def check_resolves_publicly(service: str, host: str, runtime: HttpRuntime) -> None:
    try:
        with suppress(OSError):  # Behind a proxy no name resolves here, public or not.
            await runtime.call(Destinations().addresses, host, limits.DISCLOSURE_DNS_SECONDS)
    except AddressRefused as refusal:
        raise passed_over(service, refusal.message) from None
