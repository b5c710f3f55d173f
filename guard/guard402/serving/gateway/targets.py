"""Where a request is going, in each of the ways in which an agent can say it."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address

import httpx

from guard402.facade.roster import TOKEN_PATTERN
from guard402.model.request import DEFAULT_PORTS
from guard402.serving.gateway.refusal import Refusal, bad_request

_AUTHORITY = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{0,5}))?", re.A)
# Some clients merge the two slashes of a URL that stands in a path.
_URL = re.compile(r"(?i)(?:http|ws)(?P<secure>s?)://?(?P<authority>[^/?#]*)(?P<path>[^#]*)")
_DOT_SEGMENT = re.compile(r"[^?]*/\.\.?(/|\?|$)")


@dataclass(frozen=True, slots=True)
class Origin:
    scheme: str
    host: str  # in lower case, and with no brackets
    port: int

    @classmethod
    def parse(cls, scheme: str, authority: str) -> "Origin":
        if "@" in authority:
            raise bad_request("The URL holds credentials.", "Send them in Authorization.")
        match = _AUTHORITY.fullmatch(authority.lower())
        port = int(match["port"] or DEFAULT_PORTS[scheme]) if match else 0
        if match is None or not (0 < port < 2**16 and _is_host(match["host"])):
            raise bad_request("The request's host or port cannot be read.")
        if TOKEN_PATTERN.search(match["host"]):  # A look-up would send it to a name server.
            raise bad_request("The host's name holds the gateway's token.", "Take it out.")
        return cls(scheme, match["host"].strip("[]"), port)

    @classmethod
    def of(cls, url: httpx.URL) -> "Origin":
        return cls(url.scheme, url.raw_host.decode(), url.port or DEFAULT_PORTS.get(url.scheme, 0))

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        return self.host_and_port.removesuffix(f":{DEFAULT_PORTS[self.scheme]}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


@dataclass(frozen=True, slots=True)
class Target:
    origin: Origin
    url: httpx.URL
    path: str  # with the query, as it goes to the seller
    prefix: str | None = None  # the gateway's URL as the agent spelt it, if it came by prefix

    def resolve(self, location: str) -> httpx.URL | None:
        """Where a `Location` in the answer leads, if that can be read."""
        try:
            return self.url.join(location)
        except (httpx.InvalidURL, ValueError):
            return None


def _is_host(host: str) -> bool:
    """Whether DNS and a certificate could hold it."""
    if not host.startswith("["):
        name = host.removesuffix(".")
        return len(name) <= 253 and all(0 < len(label) <= 63 for label in name.split("."))
    try:
        IPv6Address(host[1:-1])
    except ValueError:
        return False
    return True


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def absolute_target(text: str, prefix: str | None = None) -> Target:
    if (match := _URL.match(text)) is None:
        raise bad_request("The request names no http or https URL.")
    origin = Origin.parse("https" if match["secure"] else "http", match["authority"])
    return _target(origin, match["path"], prefix)


def tunnelled_target(origin: Origin, text: str, host_header: str | None) -> Target:
    """Policy applies to the host that is dialled, so no request may address another through it."""
    target = _target(origin, text.partition("#")[0]) if text[0] == "/" else absolute_target(text)
    named = origin if host_header is None else Origin.parse(origin.scheme, host_header)
    if not origin == target.origin == named:
        message = (
            f"This tunnel leads to {origin.host_and_port}, and the request names another host."
        )
        raise Refusal(421, "wrong_host", message, "Open a tunnel to that host.")
    return target


def _target(origin: Origin, path: str, prefix: str | None = None) -> Target:
    path = path if path.startswith("/") else f"/{path}"
    try:
        url = httpx.URL(f"{origin}{path}")
    except (httpx.InvalidURL, ValueError):
        raise bad_request("The request's URL cannot be read, or is too long.") from None
    # The policy sees "/a/../b" as "/b", so the seller must too. Other spellings may be signed.
    return Target(origin, url, url.raw_path.decode() if _DOT_SEGMENT.match(path) else path, prefix)
