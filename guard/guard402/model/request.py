"""What guard402 knows about the request that met a 402."""

import hashlib
import ipaddress
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from guard402.model import limits
from guard402.model.digests import digest
from guard402.model.redaction import CREDENTIAL_NAME, credential_secrets, query_secrets, redacted

DEFAULT_PORTS = {"http": 80, "https": 443}
_BOUNDARY = re.compile(r'^multipart/.*;\s*boundary="?([^";]+)', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class RequestFacts:
    method: str
    scheme: str
    host: str
    origin: str
    path: str
    query: str = field(repr=False)  # often holds keys: stored, but never logged
    content_type: str
    body: bytes | None = field(repr=False)  # None when too large to check
    body_size: int
    fingerprint: str  # of method, URL and body
    idempotency_key: str = field(repr=False)
    credentials: str = field(repr=False)  # a digest of the headers that say who is asking
    secrets: tuple[str, ...] = field(default=(), repr=False)  # their values: never stored

    def redacted(self, text: str, *more: str) -> str:
        """A seller's text, without what it repeats of this request's secrets."""
        return redacted(text, [*self.secrets, *query_secrets(self.url), *more])

    @property
    def url(self) -> str:
        return f"{self.origin}{self.path}{'?' if self.query else ''}{self.query}"

    @property
    def endpoint(self) -> str:
        return f"{self.method} {self.origin}{self.path}"

    @property
    def label(self) -> str:
        """How messages name the request."""
        return self.origin.partition("://")[2] + self.path

    @property
    def identity(self) -> str:
        """Requests with one identity are attempts at one purchase, while it is open."""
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
    """`headers` has lower-case names. `body` is read once, in bounded memory."""
    headers = headers or {}
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = "" if parts.port in (None, DEFAULT_PORTS.get(parts.scheme)) else f":{parts.port}"
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"
    method, path = method.upper(), parts.path or "/"
    content_type = headers.get("content-type", "")
    credentials = _credentials(headers)
    body_digest, body_size, kept = _measure(body, content_type)
    return RequestFacts(
        method=method,
        scheme=parts.scheme,
        host=host,
        origin=origin,
        path=path,
        query=parts.query,
        content_type=content_type,
        body=kept,
        body_size=body_size,
        fingerprint=digest(method, origin, path, parts.query, body_digest),
        idempotency_key=headers.get("idempotency-key", "").strip(),
        credentials=credentials,
        secrets=tuple(credential_secrets(url, headers)) if credentials or "@" in url else (),
    )


def _credentials(headers: Mapping[str, str]) -> str:
    names = [name for name in headers if CREDENTIAL_NAME.search(name) and name != "idempotency-key"]
    return digest(sorted((name, headers[name]) for name in names)) if names else ""


def _measure(body: Iterable[bytes], content_type: str) -> tuple[str, int, bytes | None]:
    # Clients draw a new multipart boundary for each attempt at the same upload.
    boundary = _BOUNDARY.match(content_type)
    hasher, size, kept = hashlib.sha256(), 0, []
    for chunk in _without(boundary[1].strip().encode(), body) if boundary else body:
        hasher.update(chunk)
        size += len(chunk)
        if size <= limits.CHECKED_BODY_BYTES:
            kept.append(chunk)
    whole = size <= limits.CHECKED_BODY_BYTES and not boundary
    return hasher.hexdigest(), size, b"".join(kept) if whole else None


def _without(boundary: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    delimiter, tail = b"--" + boundary, b""
    for chunk in chunks:
        *parts, rest = (tail + chunk).split(delimiter)
        yield from (part + b"--boundary" for part in parts)
        # The delimiter may straddle two chunks.
        yield rest[: -len(delimiter)]
        tail = rest[-len(delimiter) :]
    yield tail
