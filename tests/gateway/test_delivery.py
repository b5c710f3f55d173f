"""Content is delivered if all of it, or its closing event, was written before any hang-up."""

import gzip
import os
import socket
import threading
import time
import zlib

import httpx
import pytest

from guard402.serving.gateway.streams import Socket
from tests.gateway.rig import read_answer, read_until
from tests.rig.waiting import wait_until
from tests.shop import receipt


def stream(site, first, rest=b"data: rest\n\n"):
    def answer(visit):
        visit.start_stream()
        visit.send_chunk(first)
        if len(site.payments) == 1:
            site.wait()
        visit.send_chunk(rest)
        visit.send_chunk(b"")

    return site.sell("/stream", answer)


def test_a_retry_straight_after_a_timeout_is_the_same_purchase(way_in):
    gateway, site, make_client = way_in
    url = site.sell("/slow", lambda v: (len(site.payments) == 1 and site.wait()) or v.answer(b"ok"))
    client, request = make_client(), {}

    def time_out_once_paid(step, _):
        if step == "http11.receive_response_headers.started" and request.get("sent"):
            wait_until(lambda: site.payments)
            raise httpx.ReadTimeout("the agent gives up")
        if step == "http11.send_request_headers.started":
            request["sent"] = _["request"].method == b"GET"

    with pytest.raises(httpx.ReadTimeout):
        client.get(url, extensions={"trace": time_out_once_paid})
    assert client.get(url).text == "ok"
    assert (site.charges, gateway.delivered()) == (1, [True])


def test_a_hang_up_in_mid_stream_leaves_the_purchase_open(way_in):
    gateway, site, make_client = way_in
    client, url = make_client(), stream(site, b"data: one\n\n")
    with client.stream("GET", url) as answer:
        next(answer.iter_raw())
    assert client.get(url).text.endswith("rest\n\n")
    assert (site.charges, gateway.delivered()) == (1, [True])


def test_a_hang_up_after_the_closing_event_is_a_delivery(way_in):
    gateway, site, client = way_in
    with client().stream("GET", stream(site, b"data: one\n\ndata: [DONE]\n\n")) as answer:
        next(answer.iter_raw())
    assert gateway.delivered() == [True]


def test_a_closing_event_counts_in_a_compressed_stream(gateway, plain_site):
    def answer(visit):
        packer = zlib.compressobj(wbits=31)
        visit.start_stream(headers=[("Content-Encoding", "gzip")])
        visit.send_chunk(packer.compress(b"data: [DONE]\n\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        plain_site.wait()

    with gateway.client().stream("GET", plain_site.sell("/stream", answer)) as events:
        assert next(events.iter_lines()) == "data: [DONE]"
    assert gateway.delivered() == [True]


def test_a_hang_up_is_seen_though_the_answer_came_first(make_gateway, make_guard, plain_site):
    """Both happen while the gateway's loop is busy, and a write to the closed socket succeeds."""
    busy, free, answered = threading.Event(), threading.Event(), threading.Event()

    def answer(visit):
        busy.wait(30)
        visit.answer(b"content")
        answered.set()

    gateway = make_gateway(on_refusal=lambda _: (busy.set(), free.wait(30)))
    agent = gateway.ask(gateway.head(plain_site.sell("/late", answer)))
    wait_until(lambda: plain_site.payments)
    gateway.ask(b"nonsense\r\n\r\n")
    assert answered.wait(30)
    agent.close()
    free.set()
    assert gateway.delivered() == [False]


@pytest.mark.parametrize("body", [b"", b"content", gzip.compress(b"content")], ids=len)
def test_a_hang_up_the_moment_that_all_has_come_is_a_delivery(gateway, plain_site, body):
    headers = [("Content-Encoding", "gzip")] * (len(body) > 10)
    url = plain_site.sell("/page", lambda visit: visit.answer(body, headers=headers))
    for _ in range(5):
        with gateway.ask(gateway.head(url)) as connection:
            assert read_answer(connection) == (200, body)
    assert (plain_site.charges, gateway.delivered(5)) == (5, [True] * 5)


@pytest.mark.parametrize("fault", ["lost", "error", "broken"])
def test_a_sellers_failure_leaves_the_purchase_open(gateway, plain_site, fault):
    def answer(visit):
        if len(plain_site.payments) > 1:
            return visit.answer(b"content")
        if fault == "error":
            return visit.answer(b"sorry", 503)
        if fault == "broken":
            visit.start(200, [("Content-Length", 100)])
        return visit.hang_up()

    url = plain_site.sell("/page", answer)
    connection = gateway.ask(gateway.head(url))
    head = read_until(connection, b"\r\n\r\n")
    [payment] = gateway.payments_once_ended()
    assert payment.id.encode() in head + (connection.recv(1000) if fault == "lost" else b"")
    assert gateway.client().get(url).text == "content"
    assert (plain_site.charges, gateway.delivered()) == (1, [True])


def test_a_payment_that_never_left_costs_nothing(make_gateway, make_guard, plain_site, monkeypatch):
    def gone(host):
        raise OSError("no such name")

    def lose_the_seller(decision):
        monkeypatch.setattr("guard402.io.destinations.system_resolver", gone)

    monkeypatch.setattr("guard402.io.destinations.system_resolver", lambda _: ["127.0.0.1"])
    gateway = make_gateway(make_guard(on_decision=lose_the_seller))
    plain_site.sell("/page", None, [("Connection", "close")])
    answer = gateway.client().get(f"http://localhost:{plain_site.port}/page")
    assert "was never sent, and costs nothing" in answer.text
    assert [payment.state for payment in gateway.payments_once_ended()] == ["lapsed"]


def test_polls_after_a_202_are_one_purchase(gateway, plain_site):
    url = plain_site.sell(
        "/job", lambda v: v.answer(b"", 202 if len(plain_site.payments) < 6 else 200)
    )
    statuses = [read_answer(gateway.ask(gateway.head(url)))[0] for _ in range(6)]
    assert (statuses, plain_site.charges, gateway.delivered()) == ([202] * 5 + [200], 1, [True])


def test_a_poll_is_the_same_purchase_though_an_earlier_answer_had_a_receipt(gateway, plain_site):
    def answer(visit):
        if len(plain_site.payments) == 1:
            return visit.answer(b"sorry", 503, receipt().items())
        if len(plain_site.payments) == 2:
            visit.start_stream(202)
            return plain_site.wait()
        return visit.answer(b"result")

    client, url = gateway.client(), plain_site.sell("/job", answer)
    client.get(url)
    with client.stream("GET", url) as accepted:
        assert (accepted.status_code, client.get(url).text) == (202, "result")
    assert (plain_site.charges, gateway.delivered()) == (1, [True])


@pytest.mark.parametrize(
    ("poll", "on_record"), [(200, (True, 200)), (409, (False, 202))], ids=["content", "rejected"]
)
def test_hanging_up_on_a_202_after_a_poll(make_gateway, make_guard, plain_site, poll, on_record):
    """A poll's content stays delivered. A 202 that was cut off cannot be the whole answer."""

    def answer(visit):
        if len(plain_site.payments) > 1:
            return visit.answer(b"", poll)
        visit.start_stream(202)
        return plain_site.wait()

    outcomes = []
    gateway = make_gateway(make_guard(on_payment=outcomes.append))
    client, url = gateway.client(), plain_site.sell("/job", answer)
    with client.stream("GET", url, headers={"Idempotency-Key": "job-1"}):
        client.get(url, headers={"Idempotency-Key": "job-1"})
        wait_until(lambda: len(outcomes) == 2)
    wait_until(lambda: len(outcomes) == 3)
    [payment] = gateway.payments_once_ended()
    assert (plain_site.charges, (payment.delivered, payment.http_status)) == (1, on_record)


def test_a_202_that_the_agent_never_got_is_not_bought_anew(gateway, plain_site):
    def answer(visit):
        if len(plain_site.payments) > 1:
            return visit.answer(b"{}", 402)
        visit.start(202, [("Content-Length", 100)])
        return plain_site.wait()

    url = plain_site.sell("/job", answer)
    with gateway.ask(gateway.head(url)) as connection:
        read_until(connection, b"\r\n\r\n")
    assert gateway.client().get(url).status_code == 402
    assert (plain_site.charges, gateway.delivered()) == (1, [False])


def test_a_hang_up_between_the_content_and_the_last_chunk_is_a_delivery(
    gateway, plain_site, monkeypatch
):
    """Go's JSON decoder stops at the closing brace, and may be quicker than our next write."""
    send = Socket.send

    async def send_and_lose_the_processor(self, item):
        await send(self, item)
        if b"{}" in item:
            wait_until(self.has_input)

    def answer(visit):
        visit.start_stream(headers=())
        visit.write(b"2\r\n{}\r\n0\r\n\r\n")

    monkeypatch.setattr(Socket, "send", send_and_lose_the_processor)
    with gateway.ask(gateway.head(plain_site.sell("/json", answer))) as connection:
        read_until(connection, b"{}")
    assert gateway.delivered() == [True]


def test_a_closing_event_counts_when_each_event_is_compressed_alone(gateway, plain_site):
    first, last = gzip.compress(b"data: one\n\n"), gzip.compress(b"data: [DONE]\n\n")

    def answer(visit):
        visit.start_stream(headers=[("Content-Encoding", "gzip")])
        visit.send_chunk(first + last[:5])
        visit.send_chunk(last[5:])
        plain_site.wait()

    with gateway.ask(gateway.head(plain_site.sell("/stream", answer))) as connection:
        read_until(connection, last[5:] + b"\r\n")
    assert gateway.delivered() == [True]


def test_a_half_closed_socket_is_a_hang_up(gateway, plain_site):
    url = stream(plain_site, b"data: one\n\n")
    connection = gateway.ask(gateway.head(url))
    read_until(connection, b"one\n\n\r\n")
    connection.shutdown(socket.SHUT_WR)
    assert (connection.recv(1), gateway.delivered()) == (b"", [False])
    assert gateway.client().get(url).is_success
    assert plain_site.charges == 1


def test_pipelined_requests_are_each_bought_once(gateway, plain_site):
    connection = gateway.ask(gateway.head(f"{plain_site.url}/paid") * 3)
    for _ in range(3):
        read_until(connection, b"\r\n\r\npaid")
    assert (plain_site.charges, gateway.delivered(3)) == (3, [True] * 3)


def test_a_hang_up_is_seen_behind_a_pipelined_request_which_is_not_bought(gateway, plain_site):
    with gateway.ask(gateway.head(stream(plain_site, b"data: one\n\n"))) as connection:
        read_until(connection, b"one\n\n\r\n")
        connection.sendall(gateway.head(f"{plain_site.url}/paid"))
    assert gateway.delivered() == [False]
    assert {visit.path for visit in plain_site.visits} == {"/stream"}


def test_a_paid_head_is_delivered_with_its_headers(way_in):
    gateway, site, make_client = way_in
    client, url = make_client(), f"{site.url}/paid"
    assert client.head(url).headers["content-length"] == "4"
    assert client.get(url).text == "paid"
    assert (site.charges, gateway.delivered(2)) == (2, [True, True])


def test_a_download_that_is_cut_and_resumed_is_one_purchase(way_in):
    gateway, site, make_client = way_in
    file = os.urandom(32 * 2**20)  # more than the sockets' buffers hold

    def answer(visit):
        start = int(visit.headers.get("range", "bytes=0-")[6:-1])
        visit.answer(file[start:], 206 if start else 200)

    client, url = make_client(), site.sell("/file", answer)
    with client.stream("GET", url) as download:
        begun = next(download.iter_raw())
    rest = client.get(url, headers={"Range": f"bytes={len(begun)}-"}).content
    assert (begun + rest == file, site.charges, gateway.delivered()) == (True, 1, [True])


def test_a_hang_up_at_any_moment_and_a_retry_are_one_charge(gateway, plain_site):
    """The seller holds its first paid answer back, so no hang-up comes after the content."""
    client = gateway.client()

    def answer(visit):
        if "Last-Try" not in visit.headers:
            plain_site.wait()
        visit.answer(b"content")

    url = plain_site.sell("/page", answer)
    for number in range(40):
        with gateway.ask(gateway.head(f"{url}?n={number}")):
            time.sleep(number / 2000)
        assert client.get(f"{url}?n={number}", headers={"Last-Try": "1"}).text == "content"
    assert plain_site.charges == 40
