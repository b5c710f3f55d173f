"""The bytes of one connection to the gateway, through its real router, to what a seller would get.

Both sides are in memory. No name is resolved and no connection is made.
"""

import asyncio
import base64
import functools
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote_to_bytes, urlsplit

import anyio
import h11

from fuzz.cases import as_text
from guard402 import Guard, Policy
from guard402.facade.reloading import LiveGuard
from guard402.io.destinations import Destinations
from guard402.model.request import describe_request
from guard402.serving.gateway.admission import Admitted
from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.hops import Hops
from guard402.serving.gateway.incoming import log
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.router import Connection
from guard402.serving.gateway.shared import Shared
from guard402.serving.gateway.streams import Peer, Socket
from guard402.serving.gateway.targets import Origin
from guard402.serving.gateway.tokens import Tokens
from guard402.serving.gateway.upstream import Pool

SOURCES = ("serving/gateway/*.py",)

_TOKEN = b"g402_" + b"5e" * 24
_LOGIN = base64.b64encode(b"agent:" + _TOKEN)
_PATIENCE = 60  # turns of the event loop, after which an agent with nothing to send hangs up

# Written out from RFC 9112, and with nothing optional.
_WORD = rb"[\w!#$%&'*+.^`|~-]+"
_HEAD = re.compile(rb"%b /[!-~]* HTTP/1\.1\r\n((?:%b: [^\0\r\n]*\r\n)+)\r\n" % (_WORD, _WORD))
_CHUNK = re.compile(rb"([0-9a-f]+)\r\n")
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
_OUR_HEADER = re.compile(rb"(?im)^(proxy-authorization|guard402-.*?|payment-signature|x-payment):")


def _request(target: str, *headers: str, method: str = "GET", body: str = "") -> dict[str, Any]:
    """TOKEN and LOGIN stand for the agent's token, bare and as a Basic login."""
    start, authority, path = re.findall(r"^(.*?//?(?=[^/]*\.))?([^/]*)(.*)", target)[0]
    fields = [dict(zip(("name", "value"), each.split(": "), strict=True)) for each in headers]
    line = {"method": method, "start": start, "authority": authority, "path": path}
    return line | {"version": "HTTP/1.1", "headers": fields, "body": body}


def seeds() -> list[dict[str, Any]]:
    own, named, token = "Host: 127.0.0.1:8402", "Host: shop.test", "Guard402-Token: TOKEN"
    login, chunked = "Proxy-Authorization: Basic LOGIN", "Transfer-Encoding: chunked"
    url, connect = "https://shop.test/data?q=1", functools.partial(_request, method="CONNECT")
    prefixed = _request(f"/{url}", own, token, "Guard402-Run: job", "Cookie: a=b")
    upload = _request(f"/{url}", own, token, chunked, method="PUT", body="2\r\nhi\r\n0\r\n\r\n")
    large = _request(f"/{url}", own, token, "Content-Length: 70000", method="POST")
    connections = [
        [prefixed, upload, prefixed],
        [_request("/https:/shop.test:8443/a/../b#c", own, "Authorization: Bearer TOKEN")],
        [_request("/http://[2606:4700::1.2.3.4]", "Host: localhost", "X-Api-Key: TOKEN")],
        [_request(url, named, login, "Content-Length: 2", "Expect: 100-continue", body="hi")],
        [_request(url, named, login, "Connection: upgrade, cookie", "Upgrade: websocket")],
        [connect("shop.test:80", named, login), _request("/data", named), _request("/", own)],
        [connect("unread.test:443", named, login, body="bytes")],
        [connect("shop.test:443", named, login, body="\x16\x03\x01")],
        [connect("[2606:4700::1.2.3.4]:443", named, login, body="\x16\x03\x01")],
        [_request(f"/{url}&city=Zürich", own, token), upload],
        [_request("/health", own), _request(f"/{url}", own)],
        [_request(f"/{url}", own, token, "Origin: https://page.test")],
        [_request(f"/{url}#&key=TOKEN", own, token)],
        [upload | {"body": "1;a=b\r\nh\r\n0\r\nTrailer: TOKEN\r\n\r\n"}, prefixed],
        [large | {"body": {"$times": 70_000, "of": "x"}}],
        [_request(url, login, "Guard402-Task: look", method="HEAD") | {"version": "HTTP/1.0"}],
        [_request("/https://10.0.0.1/", own, token, "X-Payment: e30")],
    ]
    return [{"requests": requests, "piece": 100_000} for requests in connections]


def run(case: dict[str, Any]) -> str:
    sent, piece = _as_bytes(case.get("requests")), case.get("piece")
    step = max(piece if isinstance(piece, int) else 1, len(sent) // 200 + 1)
    agent = _Agent([sent[at : at + step] for at in range(0, len(sent), step)])
    sellers, refusals, crashes = _Sellers(), [], []
    options = Options(tunnel=["unread.test"], on_refusal=refusals.append)
    loop, guards, authority, _ = _surroundings()
    tokens = _Tokens(guards, options.admission)
    shared = Shared(options, authority, tokens, Pool(sellers, 0), Hops())
    with (
        patch.object(log, "exception", lambda *_: crashes.append(sys.exception())),
        patch("socket.socket.connect", _forbidden),
        patch("socket.getaddrinfo", _forbidden),
    ):
        loop.run(_serve(shared, agent))
    if crashes:
        raise crashes[0]
    _check_destinations(sent, sellers.dialled, tokens.admitted)
    for seller in sellers.dialled:
        if not seller.is_tunnel:
            _check_request(seller, is_cut_off=not seller.has_answered)
    assert len(refusals) <= 1 and _TOKEN not in agent.received
    if refusals:
        return refusals[0].code
    return " and ".join(sorted({seller.kind for seller in sellers.dialled})) or "nothing sent"


async def _serve(shared: Shared, agent: Socket) -> None:
    await Connection(shared, agent).serve()  # A Connection can be made only in the event loop.


def _as_bytes(requests: Any) -> bytes:
    text = "".join(map(_request_text, _listed(requests)))
    data = text.encode(errors="surrogatepass")
    return data.replace(b"TOKEN", _TOKEN).replace(b"LOGIN", _LOGIN)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _request_text(request: Any) -> str:
    if not isinstance(request, dict) or "headers" not in request:
        return as_text(request)
    method, start, authority, path, version, body = (
        as_text(request.get(name, ""))
        for name in ("method", "start", "authority", "path", "version", "body")
    )
    fields = (
        ": ".join(map(as_text, field.values())) if isinstance(field, dict) else as_text(field)
        for field in _listed(request["headers"])
    )
    return "\r\n".join([f"{method} {start}{authority}{path} {version}", *fields, "", body])


def _check_destinations(sent: bytes, dialled: list["_Seller"], admitted: int) -> None:
    """Each is well-formed, is what its request named, and is what the policy would see."""
    assert len(dialled) <= admitted
    named = _named_in(sent)
    for origin in (seller.origin for seller in dialled):
        assert _HOST.fullmatch(origin.host) and 0 < origin.port < 2**16, origin
        assert _TOKEN.decode() not in origin.host
        assert (origin.host, origin.port) == next(named), origin
        seen = urlsplit(describe_request("GET", str(origin)).origin)
        assert seen.hostname.rstrip(".") == origin.host.rstrip(".") or ":" in origin.host, origin


def _named_in(sent: bytes) -> Iterator[tuple[str | None, int]]:
    """Each request's destination, as the standard library reads it."""
    reader = h11.Connection(h11.SERVER, len(sent))
    # The gateway takes raw UTF-8 in a URL, and h11 does not. No host may hold a "~".
    reader.receive_data(re.sub(rb"[\x80-\xff]", b"~", sent))
    while True:
        head = reader.next_event()
        url = re.sub(r"(?i)^/?(https?):/+", r"\1://", head.target.decode())
        parts = urlsplit(f"https://{url}" if head.method == b"CONNECT" else url)
        if parts.scheme:
            place = parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme]
            yield place
            while head.method == b"CONNECT":  # Nothing in a tunnel may go anywhere else.
                yield place
        while not isinstance(event := reader.next_event(), h11.EndOfMessage):
            assert isinstance(event, h11.Data)
        reader.send(h11.Response(status_code=204, headers=[]))
        reader.send(h11.EndOfMessage())
        reader.start_next_cycle()


def _check_request(seller: "_Seller", *, is_cut_off: bool) -> None:
    """The seller gets one request, which can be read in one way only, and holds no token."""
    if not seller.received and is_cut_off:
        return
    head = _HEAD.match(seller.received)
    assert head, seller.received[:200]
    assert re.findall(rb"(?im)^host: (.*)\r", head[1]) == [seller.origin.authority.encode()]
    assert len(re.findall(rb"(?im)^(content-length|transfer-encoding):", head[1])) <= 1
    assert not _OUR_HEADER.search(head[1])
    assert _TOKEN not in unquote_to_bytes(head[0]).lower()
    assert not re.search(rb"(?im)^authorization: basic +%b\r" % re.escape(_LOGIN), head[1])
    end = _end_of_request(seller.received)
    assert end == len(seller.received) or (end is None and is_cut_off)


def _end_of_request(data: bytes) -> int | None:
    """None if it is not all there."""
    if (head := _HEAD.match(data)) is None:
        return None
    at = head.end()
    if re.search(rb"(?im)^transfer-encoding: chunked\r", head[1]):
        while chunk := _CHUNK.match(data, at):
            at = chunk.end() + int(chunk[1], 16) + 2
            if chunk[1] == b"0":
                return at
        return None
    length = re.search(rb"(?im)^content-length: ([0-9]+)\r", head[1])
    at += int(length[1]) if length else 0
    return at if at <= len(data) else None


def _forbidden(*_: object, **__: object) -> None:
    raise AssertionError("The gateway reached for the network.")


class _Memory(Socket):
    def __init__(self) -> None:
        self.received = b""

    async def send(self, item: bytes) -> None:
        self.received += item

    def has_input(self) -> bool:
        return False

    async def send_eof(self) -> None:
        pass

    async def linger(self) -> None:
        pass

    def close(self) -> None:
        pass


class _Agent(_Memory):
    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__()
        self._pieces = pieces

    async def receive(self, max_bytes: int = 65536) -> bytes:
        for _ in range(1 if self._pieces else _PATIENCE):
            await asyncio.sleep(0)
        if not self._pieces:
            raise anyio.EndOfStream
        piece = self._pieces.pop(0)
        self.put_back(piece[max_bytes:])
        return piece[:max_bytes]

    def put_back(self, data: bytes) -> None:
        self._pieces[:0] = [data] if data else []


class _Seller(_Memory):
    """Answers a whole request with an empty 200, and hangs up on a tunnel after a while."""

    def __init__(self, origin: Origin, *, is_tunnel: bool) -> None:
        super().__init__()
        self.origin, self.is_tunnel, self.has_answered = origin, is_tunnel, False
        self.kind = "tunnel" if is_tunnel else origin.scheme

    async def receive(self, max_bytes: int = 65536) -> bytes:
        for _ in range(5 * _PATIENCE):
            if not self.is_tunnel and _end_of_request(self.received):
                self.has_answered = True
                return b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
            await asyncio.sleep(0)
        raise anyio.EndOfStream


class _Sellers:
    """Stands in for the Dialer."""

    def __init__(self) -> None:
        self.dialled: list[_Seller] = []

    def proxy_for(self, origin: Origin) -> None:
        return None

    async def check(self, origin: Origin) -> None:
        assert _TOKEN.decode() not in origin.host  # A look-up would send it to a name server.
        Destinations().check_host(origin.host)

    async def open(self, origin: Origin, *, is_tunnel: bool = False) -> Peer:
        await self.check(origin)
        self.dialled.append(seller := _Seller(origin, is_tunnel=is_tunnel))
        return Peer(h11.CLIENT, seller, seller)

    async def tunnel(self, origin: Origin) -> Peer:
        return await self.open(origin, is_tunnel=True)


class _Tokens(Tokens):
    """Knows one token, and uses no thread, so that a case always runs in the same way."""

    admitted = 0

    async def _look_up(self, token: str) -> tuple[Guard, Admitted | None]:
        is_known = token.encode() == _TOKEN
        self.admitted += is_known
        with self._guards.use() as guard:
            return guard, Admitted(guard) if is_known else None


@functools.cache
def _surroundings() -> tuple[asyncio.Runner, LiveGuard, Authority, object]:
    folder = tempfile.TemporaryDirectory()
    guard = Guard([], Policy(), store=f"{folder.name}/ledger")
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # not the thread's own loop
    return runner, LiveGuard(guard), Authority(None, 86_400), folder
