"""Who gets in, and where they may go. Every address here is a server of the test's own."""

import base64

import httpx
import pytest

from guard402 import StoreError
from guard402.facade.roster import replace_token, revoke_token
from guard402.io import destinations
from tests.gateway.rig import code_of, read_answer, read_until

LOOPBACK = ["127.0.0.1", "localhost", "127.1", "2130706433", "0x7f.1", "0.0.0.0"]
LOOPBACK += ["[::ffff:127.0.0.1]", "[::ffff:7f00:1]"]


@pytest.fixture
def dialled(monkeypatch):
    """The places that a gateway tries to connect to. It connects to none of them."""
    places = []

    async def dial(address, port):
        places.append((address, port))
        raise ConnectionRefusedError

    monkeypatch.setattr("guard402.serving.gateway.dialing._dial", dial)
    return places


def get(gateway, path, **headers):
    return httpx.get(gateway.url + path, headers=headers, verify=False)


def test_a_missing_or_wrong_token_reaches_no_seller(gateway, plain_site):
    path = f"/{plain_site.url}/paid"
    assert code_of(get(gateway, path)) == (401, "no_token")
    assert code_of(get(gateway, path, Authorization="Bearer sk-1")) == (401, "bad_token")
    bare = httpx.get(plain_site.url, proxy=gateway.url, verify=False)
    assert code_of(bare) == (407, "no_token")
    assert bare.headers["proxy-authenticate"].startswith("Basic ")
    connect = gateway.ask(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % plain_site.port)
    head = read_until(connect, b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 407") and b"Proxy-Authenticate: Basic" in head
    assert gateway.tunnel(f"127.0.0.1:{plain_site.port}", "g402_wrong")[1] == 407
    assert plain_site.connections == 0


@pytest.mark.parametrize("withdraw", [revoke_token, replace_token])
def test_a_token_fails_at_once_on_a_connection_that_is_open(way_in, withdraw):
    gateway, site, make_client = way_in
    client = make_client()
    before = client.get(site.url)
    withdraw(gateway.guard.agent("scout"))
    after = client.get(site.url)
    assert after.extensions["network_stream"] is before.extensions["network_stream"]
    assert (after.json()["error"]["code"], len(site.visits)) == ("bad_token", 1)


def test_no_header_takes_a_token_to_the_seller(way_in):
    gateway, site, client = way_in
    token, login = gateway.token, base64.b64encode(f"a:{gateway.token}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "x-api-key": token, "Cookie": f"t={token}"}
    headers |= {"X-Other": gateway.add_agent("other"), "Guard402-Token": token, "X-Kept": "1"}
    assert client().get(f"{site.url}/paid", headers=headers).text == "paid"
    for visit in site.visits:
        assert "g402_" not in str(visit.headers) and login not in str(visit.headers)
        assert visit.headers["x-kept"] == "1"
    assert code_of(client().get(f"{site.url}/?key={token}")) == (400, "bad_request")


def test_no_other_part_of_a_request_takes_a_token_out(gateway, plain_site, monkeypatch):
    token, url, looked_up = gateway.token, plain_site.url, []
    monkeypatch.setattr(destinations, "system_resolver", lambda host: looked_up.append(host) or [])
    refused = [
        gateway.head(f"{url}/?key={token.upper()}"),
        gateway.head(f"{url}/?key={token.replace('_', '%5F')}"),
        gateway.head(url, method=token),
        gateway.head(f"http://{token}.shop.test/"),
    ]
    assert [read_answer(gateway.ask(request))[0] for request in refused] == [400] * 4
    assert gateway.tunnel(f"{token}.shop.test:443")[1] == 400
    assert (plain_site.connections, looked_up) == (0, [])
    assert read_answer(gateway.ask(gateway.head(url, f"{token}: 1")))[0] == 200
    assert token not in str(plain_site.visits[0].headers)


@pytest.mark.parametrize(
    "host", [".a.test", "a..test", "a.test..", "a" * 64 + ".test", "a." * 125 + "test", "[abc]"]
)
def test_a_host_that_no_certificate_could_name_is_refused(gateway, monkeypatch, host):
    monkeypatch.setattr(destinations, "system_resolver", lambda _: ["127.0.0.1"])
    assert gateway.tunnel(f"{host}:443")[1] == 400


def test_the_sellers_key_goes_on_beside_a_token_in_the_other_header(gateway, plain_site):
    headers = {"Authorization": "Bearer sk-own", "x-api-key": gateway.token}
    assert get(gateway, f"/{plain_site.url}", **headers).text == "free"
    seen = plain_site.visits[0].headers
    assert (seen["authorization"], seen["x-api-key"]) == ("Bearer sk-own", None)


def test_a_web_page_cannot_spend(gateway, plain_site):
    page, url = {"Origin": "https://page.test"}, f"{plain_site.url}/paid"
    for answer in (
        gateway.client().get(url, headers=page),
        gateway.client().post("mcp", headers=page),
    ):
        assert code_of(answer) == (403, "origin_refused")
        assert "access-control-allow-origin" not in answer.headers
    assert plain_site.visits == []
    # No page can set a proxy's login, and some sellers want the header.
    assert gateway.client("proxy").get(url, headers=page).text == "paid"


def test_a_name_that_was_rebound_to_the_gateway_is_refused(make_gateway, plain_site):
    client = make_gateway(names=["Gateway.internal"]).client()
    hosts = ("page.test:8402", "localhost:8402", "gateway.internal", "[::1]:8402")
    statuses = [client.get(plain_site.url, headers={"Host": host}).status_code for host in hosts]
    assert statuses == [403, 200, 200, 200]


def test_health_needs_no_token_and_no_route_changes_anything(gateway, plain_site):
    assert get(gateway, "/health").json() == {"status": "ok"}
    client = gateway.client(token=gateway.add_agent("careful", approve_above="0.001"))
    hold = client.get(f"{plain_site.url}/paid").json()["error"]["id"]
    for path in (f"approve/{hold}", f"holds/{hold}/approve", "unfreeze", "agents/careful", ""):
        assert code_of(client.post(path)) == (404, "no_route")
    assert [each.id for each in gateway.guard.holds()] == [hold]


def statuses_at(gateway, host, port):
    """By prefix, as a plain proxy and by CONNECT."""
    url = f"http://{host}:{port}/health"
    as_proxy = gateway.head(url).replace(b"GET /", b"GET ")
    answers = [read_answer(gateway.ask(request))[0] for request in (gateway.head(url), as_proxy)]
    return {*answers, gateway.tunnel(f"{host}:{port}")[1]}


@pytest.mark.parametrize("tunnel", [[], ["*"]])
def test_a_private_address_needs_allow_private(make_gateway, plain_site, dialled, tunnel):
    gateway = make_gateway(allow_private=False, tunnel=tunnel)
    for host in LOOPBACK:
        assert statuses_at(gateway, host, plain_site.port) == {403}, host
    assert "--allow-private" in gateway.client().get(plain_site.url).text
    assert dialled == []
    assert code_of(make_gateway().client(token=gateway.token).get(plain_site.url))[0] == 502
    assert dialled == [("127.0.0.1", plain_site.port)]


@pytest.mark.parametrize("tunnel", [[], ["*"]])
def test_its_own_ports_are_never_reached(make_gateway, plain_site, dialled, tunnel):
    gateway = make_gateway(own_ports=[plain_site.port], tunnel=tunnel)
    for host in LOOPBACK:
        for port in (gateway.port, plain_site.port, f"0{plain_site.port}"):
            assert statuses_at(gateway, host, port) <= {400, 403}, (host, port)
    assert "own ports" in gateway.client().get(plain_site.url).text
    assert dialled == []


def test_a_name_is_judged_by_the_address_that_is_dialled(make_gateway, plain_site, monkeypatch):
    monkeypatch.setattr("guard402.io.destinations.system_resolver", lambda _: ["127.0.0.1"])
    closed, with_console = (
        make_gateway(allow_private=False),
        make_gateway(own_ports=[plain_site.port]),
    )
    with_console.token = closed.token
    for gateway in (closed, with_console):
        assert statuses_at(gateway, "shop.test", plain_site.port) == {403}
    assert plain_site.connections == 0


def test_a_name_that_turns_private_after_its_connect_is_refused(
    make_gateway, plain_site, dialled, monkeypatch
):
    """127.0.0.2 stands for a public address."""
    answers = iter([["127.0.0.2"], ["127.0.0.1"]])
    monkeypatch.setattr("guard402.io.destinations.system_resolver", lambda _: next(answers))
    monkeypatch.setattr("guard402.io.destinations.is_public", lambda at: str(at) == "127.0.0.2")
    host = f"shop.test:{plain_site.port}"
    connection, status = make_gateway(allow_private=False).tunnel(host)
    connection.sendall(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    assert (status, read_answer(connection)[0], dialled) == (200, 403, [])


def test_dot_segments_do_not_get_round_a_rule_on_paths(make_gateway, make_guard, plain_site):
    gateway = make_gateway(make_guard(allow_hosts="127.0.0.1/open"))
    status, body = read_answer(gateway.ask(gateway.head(f"{plain_site.url}/open/../paid")))
    assert (status, b"allow_hosts" in body, plain_site.visits[0].path) == (402, True, "/paid")


@pytest.mark.parametrize(
    ("lines", "body"),
    [
        (["Content-Length: 4", "Transfer-Encoding: chunked"], b"0\r\n\r\n"),
        (["Content-Length: 4", "Content-Length: 5"], b"12345"),
        (["Content-Length: -1"], b""),
        (["Transfer-Encoding: gzip, chunked"], b"0\r\n\r\n"),
        (["Transfer-Encoding : chunked"], b"0\r\n\r\n"),
        (["Host: second"], b""),
        (["X-Bad: a\x00b"], b""),
    ],
)
def test_a_request_that_could_be_read_in_two_ways_is_refused(gateway, plain_site, lines, body):
    connection = gateway.ask(gateway.head(plain_site.url, *lines, method="POST") + body)
    status, said = read_answer(connection)
    assert (status, connection.recv(1), plain_site.connections) == (400, b"", 0)
    assert gateway.token.encode() not in said


def test_connection_cannot_strip_a_bodys_length(gateway, plain_site):
    hidden = b"GET /hidden HTTP/1.1\r\nHost: x\r\n\r\n"
    lines = f"Content-Length: {len(hidden)}", "Connection: content-length, host, x-hop", "X-Hop: 1"
    connection = gateway.ask(gateway.head(plain_site.url, *lines, method="POST") + hidden)
    assert read_answer(connection) == (200, b"free")
    [visit] = plain_site.visits
    assert (visit.content, visit.headers["x-hop"]) == (hidden, None)


@pytest.mark.parametrize(
    "url", ["http://", "http://me:pw@127.0.0.1:{port}/", "http://127.0.0.1:99999/", "http://[::/"]
)
def test_a_url_that_cannot_be_used_is_refused(gateway, plain_site, dialled, url):
    assert read_answer(gateway.ask(gateway.head(url.format(port=plain_site.port))))[0] == 400
    assert dialled == []


def test_nothing_gets_in_while_the_store_is_down(make_gateway, plain_site):
    def admission(guard, token):
        raise StoreError("store_unavailable", "the store at /secret/place cannot be used")

    answer = make_gateway(admission=admission).client().get(plain_site.url)
    assert (code_of(answer), plain_site.visits) == ((503, "store_unavailable"), [])
    assert "secret" not in answer.text
