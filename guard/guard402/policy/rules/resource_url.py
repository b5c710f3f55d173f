from urllib.parse import unquote

from guard402.model import limits
from guard402.model.findings import Finding, Reason
from guard402.model.request import describe_request
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "resource-url",
    "advisory",
    "The challenge names the URL that was requested. The query is ignored.",
    "Common behind a proxy. Check that this is the seller you meant: a payment goes only to the "
    "URL that you requested.",
)
_MATCHES = RULE.passed("the challenge names the URL requested")


def check(subject: Subject) -> Finding | None:
    request = subject.request
    if request is None or request.scheme not in ("http", "https"):
        return None
    url = subject.challenge.resource_url(subject.option)
    if not url:
        return RULE.failed("the challenge names no resource")
    if url == request.url:
        return _MATCHES
    if len(url) > limits.RESOURCE_URL_CHARACTERS:  # It is parsed again for each option.
        return RULE.failed("the challenge's resource is too long to be the URL requested")
    try:
        named = describe_request(request.method, url)
    except ValueError:
        return RULE.failed("the challenge's resource is not a URL")
    if (named.origin, _plain(named.path)) != (request.origin, _plain(request.path)):
        # Rebuilt from its parts, since a query or a password in it may be the caller's own.
        shown = named.origin + named.path if named.host else named.path
        return RULE.failed(f"the challenge is for {quoted(shown, 200)}, not the URL requested")
    return _MATCHES


def _plain(path: str) -> str:
    return unquote(path).rstrip("/")
