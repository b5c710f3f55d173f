"""What guard402 knows about the request that met a 402."""

import ipaddress
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from guard402.model import limits, spelling
from guard402.model.digests import digest
from guard402.model.redaction import (
    CREDENTIAL_NAME,
    body_secrets,
    credential_secrets,
    query_secrets,
    redacted,
    shown_query,
)
from guard402.model.text import excerpt

DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class RequestFacts:
    method: str
    scheme: str
    host: str
    origin: str
    path: str
    query: str = field(repr=False)  # It often holds keys, so it is stored but never logged.
    content_type: str
    body: bytes | None = field(repr=False)  # None when it is too large to check
    body_size: int
    model: str  # a digest of a JSON body's top-level `model`, or empty
    fingerprint: str  # a digest of what it asks for, however that is spelt
    literal_fingerprint: str  # a digest of its method, URL and body as spelt, which 0.1.0 stored
    idempotency_key: str = field(repr=False)
    credentials: str = field(repr=False)  # a digest of the headers that say who is asking
    paid_credentials: str = field(repr=False)  # the same, once the 402's cookies are added
    secrets: tuple[str, ...] = field(default=(), repr=False)  # those headers' values; never stored
    agent: str | None = None  # who asks, once the flow has been told

    def redacted(self, text: str, *more: str) -> str:
        """A seller's text, without what it repeats of this request's secrets."""
        own = [*self.secrets, *query_secrets(self.url), *body_secrets(self.body or b"")]
        return redacted(text, [*own, *more])

    def paid_with(self, headers: Mapping[str, str]) -> "RequestFacts":
        """These facts, for a request whose paid copy has other headers."""
        secrets = (*self.secrets, *credential_secrets(self.url, headers))
        return replace(self, paid_credentials=_credentials(headers), secrets=secrets)

    @property
    def url(self) -> str:
        return f"{self.origin}{self.path}{'?' if self.query else ''}{self.query}"

    @property
    def endpoint(self) -> str:
        return f"{self.method} {self.origin}{self.path}"

    @property
    def authority(self) -> str:
        """The host, with its port unless that is the default."""
        return self.origin.partition("://")[2]

    @property
    def label(self) -> str:
        """How messages name the request."""
        return self.authority + self.path

    @property
    def shown(self) -> str:
        """How a decision names the request: with its query, and without its secrets."""
        query = excerpt(shown_query(self.query), 500)
        return f"{self.endpoint}?{query}" if query else self.endpoint

    @property
    def account(self) -> str:
        """Whom the seller takes this request to be from. Empty if it has no credentials."""
        return self.credentials and digest("account", self.fingerprint, self.credentials)

    @property
    def fingerprints(self) -> tuple[str, str]:
        """What the store may know this request by. Release 0.1.0's comes first."""
        return self.literal_fingerprint, self.fingerprint

    @property
    def identity(self) -> str:
        """Requests with one identity are attempts at one purchase, while it is open."""
        asked = self.identity_without_agent
        return asked if self.agent is None else digest("agent", self.agent, asked)

    @property
    def identity_without_agent(self) -> str:
        if self.idempotency_key:
            return digest(self.origin, self.idempotency_key)
        return self.fingerprint

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def describe_request(
    method: str, url: str, headers: Mapping[str, str] | None = None, body: Iterable[bytes] = ()
) -> RequestFacts:
    """`headers` has lower-case names. `body` is iterated twice, in bounded memory."""
    headers = headers or {}
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = "" if parts.port in (None, DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"
    method, path = method.upper(), parts.path or "/"
    content_type = headers.get("content-type", "")
    credentials = _credentials(headers)
    sha256, size, kept = spelling.hash_and_keep(
        spelling.without_boundary(body, content_type), limits.CHECKED_BODY_BYTES
    )
    canonical = _canonical_body(body, headers) if size else spelling.CanonicalBody(sha256)
    asked = [spelling.canonical_query(parts.query), canonical.sha256]
    if span := spelling.canonical_range(headers):
        asked.append(span)
    return RequestFacts(
        method=method,
        scheme=parts.scheme,
        host=host,
        origin=origin,
        path=path,
        query=parts.query,
        content_type=content_type,
        body=None if spelling.is_multipart(content_type) else kept,
        body_size=size,
        model=canonical.model and digest(canonical.model),
        fingerprint=digest(method, origin, path, *asked),
        literal_fingerprint=digest(method, origin, path, parts.query, sha256),
        idempotency_key=headers.get("idempotency-key", "").strip(),
        credentials=credentials,
        paid_credentials=credentials,
        secrets=tuple(credential_secrets(url, headers)) if credentials or "@" in url else (),
    )


def describe_endpoint(endpoint: str) -> RequestFacts:
    """A request with no query and no body, to what `RequestFacts.endpoint` names."""
    method, url = endpoint.split(" ", 1)
    return describe_request(method, url)


def _canonical_body(body: Iterable[bytes], headers: Mapping[str, str]) -> spelling.CanonicalBody:
    try:
        return spelling.canonical_body(body, headers)
    except zlib.error:  # It is not compressed as it claims to be, so its bytes are what it says.
        return spelling.canonical_body(body, {**headers, "content-encoding": ""})


def _credentials(headers: Mapping[str, str]) -> str:
    names = [name for name in headers if CREDENTIAL_NAME.search(name) and name != "idempotency-key"]
    values = {name: headers[name] for name in names}
    if "cookie" in values:  # A jar may list the same cookies in any order.
        values["cookie"] = "; ".join(sorted(map(str.strip, values["cookie"].split(";"))))
    return digest(sorted(values.items())) if values else ""
