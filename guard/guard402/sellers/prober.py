"""Makes one unpaid request, and reports what came back. A seller's fault never raises."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from urllib.parse import urljoin, urlsplit

import httpcore
import httpx

from guard402.dialects.http import PAYMENT_HEADERS, challenge_in
from guard402.io.body import read_body
from guard402.io.destinations import AddressRefused, Destinations
from guard402.io.http import REQUEST_HEADERS
from guard402.io.pinning import Deadline, NameNotResolved, PinnedTransport
from guard402.io.runtime import SYNC, run_sync
from guard402.model import codes, limits
from guard402.model.challenge import CHALLENGE_HEADER
from guard402.model.errors import ChallengeError, InputError
from guard402.model.findings import Finding
from guard402.model.headers import given_header
from guard402.model.reasons import unreadable
from guard402.model.request import RequestFacts, describe_request
from guard402.model.text import excerpt, quoted
from guard402.sellers.observation import Observation

METHODS = ("GET", "HEAD", "OPTIONS", "POST")

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
# These would address another site, reframe the request, or pay.
_OWN_HEADERS = {"host", "content-length", "transfer-encoding"}
_OWN_HEADERS |= {name.lower() for name in PAYMENT_HEADERS.values()}

Headers = Mapping[str, str] | None


@dataclass(frozen=True, slots=True)
class Target:
    """A request that is safe to send as a probe. Making any other raises InputError."""

    url: str
    method: str = "GET"
    body: bytes = field(default=b"", repr=False)
    given: tuple[tuple[bytes, bytes], ...] = field(default=(), repr=False)  # the user's headers

    @classmethod
    def of(
        cls,
        url: str,
        method: str | None = None,
        body: bytes | str | None = None,
        headers: Headers = None,
    ) -> "Target":
        """As with curl, a body means POST. A POST with no body sends an empty JSON object."""
        method = (method or ("GET" if body is None else "POST")).strip().upper()
        if body is None:
            body = b"{}" if method == "POST" else b""
        content = body.encode(errors="surrogateescape") if isinstance(body, str) else body
        return cls(url.strip(), method, content).with_headers(headers)

    def with_headers(self, headers: Headers) -> "Target":
        given = [given_header(name.lower(), value) for name, value in (headers or {}).items()]
        if own := _OWN_HEADERS.intersection(name.decode() for name, _ in given):
            raise InputError("usage", f"A probe cannot carry the header {min(own)}.")
        return replace(self, given=tuple(given))

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            message = f"A probe is one of {', '.join(METHODS)}, not {quoted(self.method)}."
            raise InputError("bad_method", message)
        if self.body and self.method != "POST":
            raise InputError("bad_method", f"A {self.method} probe has no body. Use POST.")
        if len(self.body) > limits.CHECKED_BODY_BYTES:
            size = limits.CHECKED_BODY_BYTES // limits.MIB
            raise InputError("bad_body", f"The body is over the limit of {size} MiB.")
        if len(self.url) > limits.PROBE_URL_CHARACTERS:
            raise InputError(
                "bad_url", f"The URL is over {limits.PROBE_URL_CHARACTERS} characters."
            )
        try:
            usable = self.url.isprintable() and "://" in self.url and self.describe().scheme
        except ValueError:
            usable = False
        if not usable or (self.url.lower().startswith("http") and not urlsplit(self.url).hostname):
            shown = quoted(re.sub(r"[^/]*@|\?.*", "", self.url))
            raise InputError("bad_url", f"{shown} is not a URL such as https://example.com/data.")

    @property
    def headers(self) -> dict[str, str]:
        given = {name.decode(): value.decode("latin-1") for name, value in self.given}
        if not self.body:
            return given
        is_form = not self.body.lstrip().startswith((b"{", b"[")) and b"=" in self.body
        kind = f"application/{'x-www-form-urlencoded' if is_form else 'json'}"
        return {"content-type": kind} | given

    def describe(self) -> RequestFacts:
        return describe_request(self.method, self.url, self.headers, [self.body])


def require_one_origin(targets: Iterable[Target]) -> None:
    """A header is usually one seller's key, which the others in a list must not get."""
    if len({target.describe().origin for target in targets}) > 1:
        message = "Headers go to one origin, and these endpoints have several."
        raise InputError("usage", message, "Give each seller's endpoints in a call of their own.")


@dataclass(frozen=True, slots=True)
class Prober:
    """Sends probes. It keeps no connection and no cookie, so threads may share one."""

    destinations: Destinations = field(default_factory=Destinations)
    seconds: float = limits.PROBE_SECONDS
    max_bytes: int = limits.CHALLENGE_BODY_BYTES
    backend: httpcore.NetworkBackend | None = None  # stands in for the sockets
    transport: Callable[[Deadline], httpx.BaseTransport] | None = None  # or for all of the sending

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= limits.LONGEST_PROBE_SECONDS:
            message = (
                f"The timeout must be over 0 and at most {limits.LONGEST_PROBE_SECONDS} seconds."
            )
            raise InputError("bad_timeout", message)

    def probe(self, target: Target) -> Observation:
        started_at, began = time.time(), time.monotonic()
        deadline = Deadline(self.seconds)
        sent: list[str] = []
        try:
            with self._wire(deadline) as wire:
                seen = self._follow(wire, target, deadline, sent)
        except (AddressRefused, httpx.TransportError, httpx.InvalidURL, ValueError) as error:
            seen = Observation(None, error=self._failure(error, redirected=len(sent) > 1))
        refused = seen.error is not None and seen.error.rule == codes.SSRF_BLOCKED.slug
        return replace(
            seen,
            request=target.describe(),
            started_at=started_at,
            seconds=time.monotonic() - began,
            requests=len(sent) - refused,
        )

    def _wire(self, deadline: Deadline) -> httpx.BaseTransport:
        if self.transport:
            return self.transport(deadline)
        return PinnedTransport(self.destinations, deadline=deadline, backend=self.backend)

    def _follow(
        self, wire: httpx.BaseTransport, target: Target, deadline: Deadline, sent: list[str]
    ) -> Observation:
        url, origin = target.url, target.describe().origin
        for _ in range(limits.REDIRECTS + 1):
            sent.append(url)
            # Checked first, since httpx would call an oddly spelled private address just invalid.
            self.destinations.check_url(url)
            target = replace(target, url=url)
            if target.given and target.describe().origin != origin:
                target = replace(target, given=())
            headers = httpx.Headers(REQUEST_HEADERS | target.headers, encoding="latin-1")
            request = httpx.Request(target.method, target.url, headers=headers, content=target.body)
            with closing(wire.handle_request(request)) as response:
                location = response.headers.get("location")
                if response.status_code not in _REDIRECT_STATUSES or not location:
                    as_sent = replace(target, url=str(request.url)[: limits.PROBE_URL_CHARACTERS])
                    return self._read(response, as_sent, deadline)
            url = urljoin(url, location)
            if target.method == "POST" and response.status_code not in (307, 308):
                target = Target(target.url, given=target.given)
        message = f"it redirects more than {limits.REDIRECTS} times"
        return Observation(None, error=codes.UNREACHABLE.finding(message))

    def _read(self, response: httpx.Response, target: Target, deadline: Deadline) -> Observation:
        body = run_sync(read_body(httpx, SYNC, response, self.max_bytes, deadline.at))
        raw = b"".join(body.raw)
        seen = Observation(
            request=None,
            answered=target.describe(),
            status=response.status_code,
            headers=dict(response.headers),
            body=body.content,
            raw_body=None if body.problem else raw,
            bytes_read=len(raw),
        )
        # Only a 402's body, or its header, is bound to be a challenge.
        claims_x402 = response.status_code == 402 or CHALLENGE_HEADER in response.headers
        if claims_x402 and body.problem in ("too_slow", "broken") and not seen.challenge_header:
            cause = body.error or httpx.ReadTimeout("")
            return replace(seen, error=self._failure(cause, redirected=False))
        try:
            return replace(seen, challenge=challenge_in(response.headers, body))
        except ChallengeError as error:
            return replace(seen, error=unreadable(error)) if claims_x402 else seen

    def _failure(self, error: Exception, redirected: bool) -> Finding:
        lead = "after a redirect, " if redirected else ""
        if isinstance(error, AddressRefused):
            return codes.SSRF_BLOCKED.finding(lead + error.message, error.fix)
        if isinstance(error, NameNotResolved):
            return codes.DNS_ERROR.finding(lead + excerpt(error, 300))
        if isinstance(error, httpx.TimeoutException):
            return codes.TIMEOUT.finding(f"{lead}no whole answer came in {self.seconds:g} s")
        cause = excerpt(str(error) or type(error).__name__, 200)
        return codes.UNREACHABLE.finding(f"{lead}the request failed: {cause}")
