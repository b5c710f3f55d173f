"""Traffic that nobody charges for goes through as if the gateway were not there."""

import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from guard402.facade.roster import revoke_token
from guard402.model import limits
from tests.gateway.rig import PATIENCE, code_of, read_answer, read_until
from tests.rig.waiting import wait_until


def test_headers_and_bodies_pass_as_they_are(way_in):
    _, site, make_client = way_in
    packed, client = gzip.compress(b"content" * 100), make_client()
    given = [("Content-Encoding", "gzip"), ("Link", "<a>"), ("X-Name", "caf\xe9"), ("Link", "<b>")]
    url = site.route("/page", lambda visit: visit.answer(packed, 200, given))
    for name in ("accept", "accept-encoding", "user-agent"):
        del client.headers[name]
    own = [("X-Tag", "1"), ("Authorization", "Bearer sk-own"), ("X-Tag", "2")]
    with client.stream("GET", f"{url}?b=%2f&a={{1}}", headers=own) as answer:
        assert b"".join(answer.iter_raw()) == packed
    sent = [*given, ("Content-Length", str(len(packed)))]
    assert [(n.decode(), v.decode("latin-1")) for n, v in answer.headers.raw] == sent
    assert answer.reason_phrase == "Said"
    [visit] = site.visits
    assert visit.path == "/page?b=%2f&a={1}"
    assert visit.headers.items() == [("Host", f"127.0.0.1:{site.port}"), *own]


def test_a_url_in_raw_utf_8_as_curl_sends_it_is_escaped(gateway, plain_site):
    connection = gateway.connect()
    for _ in range(2):
        connection.sendall(gateway.head(f"{plain_site.url}/paid?q=café"))
        assert read_answer(connection) == (200, b"paid")
    assert {visit.path for visit in plain_site.visits} == {"/paid?q=caf%C3%A9"}


def test_a_client_that_speaks_tls_to_the_gateway_is_told_at_once(gateway):
    status, body = read_answer(gateway.ask(b"\x16\x03\x01\x02\x00"))
    assert status == 400 and b"http://" in body


def test_connections_are_kept_on_both_sides_through_answers_with_no_body(way_in):
    _, site, make_client = way_in
    client = make_client()
    site.route("/none", lambda visit: visit.start(204))
    site.route("/same", lambda visit: visit.start(304, [("Content-Length", 70)]))
    calls = [("HEAD", "/"), ("GET", "/none"), ("GET", "/same"), ("GET", "/paid"), ("PUT", "/")]
    answers = [client.request(method, site.url + path) for method, path in calls]
    assert [(each.status_code, each.text) for each in answers] == [
        *[(200, ""), (204, ""), (304, ""), (200, "paid"), (200, "free")]
    ]
    assert [each.headers.get("content-length") for each in answers[:3]] == ["4", None, "70"]
    assert site.connections == len({each.extensions["network_stream"] for each in answers}) == 1


def test_a_402_that_is_not_x402_passes_as_it_is(way_in):
    _, site, client = way_in
    body = b'{"error": {"code": "card_declined"}}'
    answer = client().get(site.route("/", lambda visit: visit.answer(body, 402, [("X-Id", "1")])))
    assert (answer.status_code, answer.content, answer.headers["x-id"]) == (402, body, "1")


def test_an_answer_streams_as_it_comes(way_in):
    _, site, client = way_in

    def events(visit):
        visit.start_stream()
        visit.send_chunk(b"first")
        site.wait()
        visit.send_chunk(b"second")
        visit.send_chunk(b"")

    with client(timeout=10).stream("GET", site.route("/events", events)) as answer:
        chunks = answer.iter_raw()
        assert next(chunks) == b"first"
        site.released.set()
        assert b"".join(chunks) == b"second"


def test_an_answer_can_come_while_the_upload_goes_on(gateway, plain_site):
    def echo(visit):
        visit.start_stream()
        for chunk in visit.chunks():
            visit.send_chunk(chunk)
        visit.send_chunk(b"")

    head = gateway.head(plain_site.route("/", echo), "Transfer-Encoding: chunked", method="POST")
    connection = gateway.ask(head)
    for word in (b"ping", b"pong"):
        connection.sendall(b"4\r\n%b\r\n" % word)
        read_until(connection, word)
    connection.sendall(b"0\r\n\r\n")
    read_until(connection, b"0\r\n\r\n")


def flood(connection):
    """Sends until the other side takes no more. Gives how much it took."""
    connection.settimeout(0.5)
    sent = 0
    with suppress(TimeoutError):
        while sent < 256 * limits.MIB:
            sent += connection.send(bytes(limits.MIB))
    return sent


def test_a_reader_that_waits_holds_the_sender_back(gateway, plain_site):
    taken, size = [], f"{10**10}"

    def download(visit):
        visit.start(200, [("Content-Length", size)])
        taken.append(flood(visit.socket))

    gateway.ask(gateway.head(plain_site.route("/down", download)))
    deaf = plain_site.route("/up", lambda visit: plain_site.wait())
    uploaded = flood(gateway.ask(gateway.head(deaf, f"Content-Length: {size}", method="PUT")))
    assert max(uploaded, *wait_until(lambda: taken)) < 100 * limits.MIB  # the kernel's buffers


@pytest.mark.parametrize("size", [5, 200_000])
def test_expect_100_continue(gateway, plain_site, size):
    lines = "Expect: 100-continue", f"Content-Length: {size}"
    connection = gateway.ask(gateway.head(plain_site.url, *lines, method="POST"))
    assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 100")
    connection.sendall(b"x" * size)
    assert read_answer(connection) == (200, b"free")
    assert plain_site.visits[0].content == b"x" * size


def test_pipelined_requests_are_answered_in_order(gateway, plain_site):
    connection = gateway.ask(b"".join(gateway.head(plain_site.url + p) for p in ("/paid", "/")))
    read_until(connection, b"\r\n\r\npaid")
    read_until(connection, b"\r\n\r\nfree")


def test_http_1_0_on_either_side(gateway, plain_site):
    def old(visit):
        visit.write(b"HTTP/1.0 200 OK\r\n\r\nuntil the end")
        visit.hang_up()

    request = gateway.head(plain_site.route("/old", old))
    for version in (b"HTTP/1.1", b"HTTP/1.0"):
        answer = read_answer(gateway.ask(request.replace(b"HTTP/1.1", version)))
        assert answer == (200, b"until the end")


def test_an_offer_of_h2c_is_passed_over(gateway, plain_site):
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"
    connection = gateway.connect()
    for _ in range(2):
        connection.sendall(gateway.head(f"{plain_site.url}/paid", *offer))
        assert read_answer(connection) == (200, b"paid")
    assert plain_site.visits[0].headers.keys() == ["Host"]


def test_a_broken_answer_is_broken_for_the_agent_too(way_in):
    _, site, client = way_in

    def broken(visit):
        visit.start_stream()
        visit.send_chunk(b"half")
        visit.hang_up()

    with pytest.raises(httpx.RemoteProtocolError):
        client().get(site.route("/broken", broken))


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("POST", 502)])
def test_only_a_safe_request_is_repeated_if_a_kept_connection_fails(
    gateway, plain_site, method, status
):
    client = gateway.client()
    url = plain_site.route(
        "/", lambda visit: visit.hang_up() if len(plain_site.visits) == 2 else visit.answer()
    )
    assert [client.request(method, url).status_code for _ in range(2)] == [200, status]


def test_a_sellers_extra_bytes_are_never_the_next_answer(gateway, plain_site):
    twice = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nodd" * 2
    client, url = gateway.client(), plain_site.route("/twice", lambda visit: visit.write(twice))
    assert [client.get(each).text for each in (url, plain_site.url)] == ["odd", "free"]


def test_hundreds_of_requests_are_at_one_seller_at_once(gateway, plain_site):
    url = plain_site.route("/", lambda visit: plain_site.wait() or visit.answer(b"done"))
    connections = [gateway.ask(gateway.head(url)) for _ in range(520)]
    wait_until(lambda: len(plain_site.visits) == 520)
    plain_site.released.set()
    assert {read_answer(each) for each in connections} == {(200, b"done")}


def test_a_silent_stream_outlasts_the_limits_on_idle_agents(gateway, plain_site, monkeypatch):
    slow = plain_site.route("/slow", lambda visit: plain_site.wait() or visit.answer(b"thought"))
    gateway.token  # noqa: B018 - stored before the limits are cut
    for name in ("IDLE", "HEAD", "CONNECT"):
        monkeypatch.setattr(limits, f"GATEWAY_{name}_SECONDS", 1)
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(gateway.client().get, slow)
        wait_until(lambda: plain_site.visits)
        assert gateway.connect().recv(1) == b""  # So each of those limits has passed.
        plain_site.released.set()
        assert answer.result().text == "thought"


def test_a_seller_that_is_down_is_a_502_that_names_it(gateway):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        answer = gateway.client().get(f"http://{host}/?key=secret")
    assert code_of(answer) == (502, "unreachable")
    assert f"{host} failed: Connection refused" in answer.text
    assert "secret" not in answer.text


@pytest.mark.parametrize("way", ["prefix", "connect"])
def test_a_websocket_lasts_until_its_token_is_revoked(seller_tls, make_gateway, way):
    def echo(websocket):
        websocket.send(str(websocket.request.headers))
        with suppress(ConnectionClosed):
            for message in websocket:
                websocket.send(message)

    gateway = make_gateway()
    with serve(echo, "127.0.0.1", 0, ssl=seller_tls) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"wss://127.0.0.1:{server.socket.getsockname()[1]}/chat"
        options = {"proxy": gateway.proxy_url(), "ssl": gateway.trust}
        if way == "prefix":
            url = f"ws://127.0.0.1:{gateway.port}/{url}"
            options = {"additional_headers": {"Guard402-Token": gateway.token}, "proxy": None}
        with connect(url, **options) as websocket:
            assert gateway.token not in websocket.recv(PATIENCE)
            for message in ("hello", bytes(range(256)) * 2000):
                websocket.send(message)
                assert websocket.recv(PATIENCE) == message
            revoke_token(gateway.guard.agent("scout"))
            with pytest.raises(ConnectionClosed):
                websocket.recv(PATIENCE)
