"""Where a request may go: https, on port 443, to public addresses."""

import re
import socket
import threading
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote, urlsplit

from guard402.model import codes, limits
from guard402.model.errors import GuardError
from guard402.model.text import excerpt, quoted

HostResolver = Callable[[str], Sequence[str]]

# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all in the same way.
_NUMERIC_LABEL = re.compile(r"0x[0-9a-f]*|[0-9]+")
LOCAL_NAME = re.compile(r"(.*\.)?(localhost|local|internal|home\.arpa)")
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# `is_global` lets these through in some releases of Python. Several tunnel to an IPv4 address.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20"))
)


class AddressRefused(GuardError):
    """The URL, or an address that its host resolves to, is one that we must not connect to."""

    def __init__(self, message: str, fix: str = codes.SSRF_BLOCKED.fix) -> None:
        super().__init__(codes.SSRF_BLOCKED.slug, message, fix)


def system_resolver(host: str) -> list[str]:
    return [str(answer[4][0]) for answer in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # how an IPv6-only network reaches every IPv4 host
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST or address.scope_id:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


@dataclass(frozen=True, slots=True)
class Destinations:
    allow_private: bool = False  # lifts the limits on address, port and https
    resolver: HostResolver | None = None

    def check_url(self, url: str) -> None:
        """Raises AddressRefused for any URL that can be refused without a DNS look-up."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise AddressRefused(f"the scheme {quoted(parts.scheme)} is not https", "Use https.")
        if "@" in parts.netloc:
            raise AddressRefused("the URL holds credentials", "Take them out of the URL.")
        if self.allow_private:
            return
        self.check_host(parts.hostname or "")
        if parts.scheme != "https":
            raise AddressRefused("the URL is plain http")
        if parts.port not in (None, 443):
            raise AddressRefused(f"the port is {parts.port}, not 443")

    def addresses(self, host: str, timeout: float | None) -> list[str]:
        """Resolves `host`, and returns the addresses to connect to.

        One private address refuses the whole name, since the seller controls their order. Raises
        AddressRefused, socket.gaierror or TimeoutError.
        """
        literal = _literal(host)
        answers = [host] if literal else list(dict.fromkeys(self._look_up(host, timeout)))
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "the name has no address")
        if len(answers) > limits.DNS_ANSWERS:
            raise AddressRefused(f"{excerpt(host)} has over {limits.DNS_ANSWERS} addresses")
        for answer in answers:
            address = _literal(answer)
            if address is None or not (self.allow_private or is_public(address)):
                # The address itself would tell an agent how the private network is laid out.
                raise AddressRefused(f"{excerpt(host)} has an address that is not public")
        return answers

    def check_host(self, host: str) -> None:
        """The part of `check_url` that is about the host."""
        name = unicodedata.normalize("NFKC", unquote(host)).replace("。", ".").lower().rstrip(".")
        if address := _literal(host):
            refused = not is_public(address)
        else:
            numeric = _NUMERIC_LABEL.fullmatch(name.rpartition(".")[2])
            refused = bool(numeric or LOCAL_NAME.fullmatch(name) or ":" in name or not name)
        if refused and not self.allow_private:
            raise AddressRefused(f"{quoted(host)} is not a public address")

    def _look_up(self, host: str, timeout: float | None) -> Sequence[str]:
        """Resolves on a separate thread, since the system's resolver takes no timeout."""
        answer: Future[Sequence[str]] = Future()

        def resolve() -> None:
            try:
                answer.set_result((self.resolver or system_resolver)(host))
            except (OSError, UnicodeError) as error:
                answer.set_exception(socket.gaierror(getattr(error, "strerror", None) or error))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=resolve, name="guard402-dns", daemon=True).start()
        return answer.result(timeout)


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None
