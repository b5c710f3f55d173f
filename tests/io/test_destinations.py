"""The resolver and the sockets are both stand-ins here, so no connection is ever made."""

import asyncio
import socket
import threading

import httpcore
import httpx
import pytest

from guard402.io.destinations import AddressRefused, Destinations
from guard402.io.pinning import AsyncPinnedTransport, PinnedTransport
from guard402.sellers.prober import Prober, Target
from tests import stalls

no_network = stalls.no_network

pytestmark = pytest.mark.usefixtures("no_network")

PUBLIC, OTHER_PUBLIC = "93.184.216.34", "2606:2800:220:1::1"
OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
NOT_PUBLIC = [
    *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.7.7", "100.64.0.1"),
    *("0.0.0.0", "224.0.0.1", "255.255.255.255", "192.0.0.8", "198.18.0.1", "240.0.0.1"),
    *("::1", "::", "fe80::1", "fc00::1", "fec0::1", "ff0e::1", "::ffff:127.0.0.1", "::10.0.0.1"),
    *("::ffff:a00:1", f"::ffff:{PUBLIC}", "64:ff9b::a00:1", "2002:a00:1::", "2001:0:a00:1::"),
]
ODD_SPELLINGS = [
    *("2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "0"),
    *("127。0。0。1", "①②⑦.0.0.1", "%31%32%37.0.0.1", "[fe80::1%25eth0]"),
    *("localhost", "LOCALHOST.", "db.localhost", "printer.local"),
]
REFUSED_URLS = [
    *(f"https://{f'[{host}]' if ':' in host else host}/" for host in NOT_PUBLIC),
    *(f"https://{host}/" for host in ODD_SPELLINGS),
    *("http://shop.test/", "https://shop.test:8443/", "https://me:secret@shop.test/"),
    *("ftp://shop.test/", "file:///nowhere"),
]


class Sockets(httpcore.NetworkBackend):
    """Records where a connection would have gone, and plays back one answer for each."""

    def __init__(self, *answers):
        self.answers, self.connected = list(answers), []

    def connect_tcp(self, host, port, timeout=None):
        self.connected.append((host, port))
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        return httpcore.MockStream([answer])


class AsyncSockets(Sockets):
    async def connect_tcp(self, host, port, timeout=None):
        return httpcore.AsyncMockStream([super().connect_tcp(host, port).read(0)])


def redirect(url):
    return OK.replace(b"200 OK", b"302 Found\r\nlocation: " + url.encode())


def probe(url, sockets, resolver=lambda host: [PUBLIC], seconds=7):
    return Prober(Destinations(resolver=resolver), seconds, backend=sockets).probe(Target.of(url))


@pytest.mark.parametrize("url", REFUSED_URLS)
def test_an_unsafe_url_is_refused_first_hand_and_behind_a_redirect(url):
    sockets = Sockets(redirect(url))
    seen = probe(url, sockets)
    assert (seen.error.rule, seen.requests, sockets.connected) == ("ssrf_blocked", 0, [])
    assert "secret" not in repr(seen) + seen.request.url
    seen = probe("https://shop.test/", sockets)
    assert (seen.error.rule, sockets.connected) == ("ssrf_blocked", [(PUBLIC, 443)])


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_one_private_answer_among_public_ones_refuses_the_name(address):
    sockets = Sockets()
    seen = probe("https://shop.test/", sockets, lambda host: [PUBLIC, address, OTHER_PUBLIC])
    assert (seen.error.rule, sockets.connected) == ("ssrf_blocked", [])


def test_a_name_that_rebinds_is_connected_to_only_at_its_checked_address():
    answers = iter([[PUBLIC], ["127.0.0.1"]])
    sockets = Sockets(redirect("/again"))
    seen = probe("https://shop.test/", sockets, lambda host: next(answers))
    assert (seen.error.rule, sockets.connected) == ("ssrf_blocked", [(PUBLIC, 443)])


def test_a_flood_of_answers_is_refused():
    flood = [f"93.184.216.{n}" for n in range(1, 66)]
    assert probe("https://shop.test/", Sockets(), lambda host: flood).error.rule == "ssrf_blocked"


@pytest.mark.parametrize("address", [PUBLIC, OTHER_PUBLIC, "64:ff9b::5db8:d822"])
def test_public_addresses_are_reached(address):
    sockets = Sockets(OK)
    assert probe("https://3com.test:443/", sockets, lambda host: [address]).status == 200
    assert sockets.connected == [(address, 443)]


def test_the_next_address_is_tried_when_the_first_is_dead():
    sockets = Sockets(httpcore.ConnectError("no route"), OK)
    assert probe("https://shop.test/", sockets, lambda host: [OTHER_PUBLIC, PUBLIC]).status == 200


def test_three_redirects_are_followed_and_a_fourth_is_not():
    assert probe("https://shop.test/", Sockets(*[redirect("/next")] * 3, OK)).status == 200
    seen = probe("https://shop.test/", Sockets(*[redirect("/next")] * 4, OK))
    assert (seen.error.rule, seen.requests) == ("unreachable", 4)


@pytest.mark.parametrize("location", ["https://[bad/", "https://shop.test:x/", "javascript:go()"])
def test_a_redirect_to_nonsense_is_reported_and_never_raised(location):
    assert probe("https://shop.test/", Sockets(redirect(location))).error.blocking


def test_a_name_that_does_not_resolve_or_hangs_is_a_recheck():
    def unknown(host):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert probe("https://shop.test/", Sockets(), unknown).error.rule == "dns_error"
    release = threading.Event()
    seen = probe("https://shop.test/", Sockets(), lambda host: release.wait(), seconds=0.05)
    release.set()
    assert seen.error.rule == "timeout"


def test_the_transports_hold_any_client_to_the_same_rules():
    names = {"shop.test": [PUBLIC], "inside.test": ["10.0.0.1"]}
    destinations, answers = Destinations(resolver=names.get), [redirect("https://inside.test/")]
    sockets, async_sockets = Sockets(*answers), AsyncSockets(*answers)
    client = httpx.Client(transport=PinnedTransport(destinations, backend=sockets))
    other = httpx.AsyncClient(transport=AsyncPinnedTransport(destinations, backend=async_sockets))
    for url in ("https://shop.test/", "http://shop.test/", "https://0x7f.1/"):
        with pytest.raises(AddressRefused):
            client.get(url, follow_redirects=True)
        with pytest.raises(AddressRefused):
            asyncio.run(other.get(url, follow_redirects=True))
    assert sockets.connected == async_sockets.connected == [(PUBLIC, 443)]
