"""Content is delivered if all of it, or its closing event, was written before any hang-up."""

import gzip
import threading
import zlib

import httpx
import pytest

from guard402.model import limits
from tests.gateway.rig import code_of, read_answer, read_until, wait_until


def delivered(gateway, count=1):
    return [payment.delivered for payment in gateway.payments_once_ended(count)]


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
    assert (site.charges, delivered(gateway)) == (1, [True])


def test_a_hang_up_in_mid_stream_leaves_the_purchase_open(way_in):
    gateway, site, make_client = way_in
    client, url = make_client(), stream(site, b"data: one\n\n")
    with client.stream("GET", url) as answer:
        next(answer.iter_raw())
    assert client.get(url).text.endswith("rest\n\n")
    assert (site.charges, delivered(gateway)) == (1, [True])


def test_a_hang_up_after_the_closing_event_is_a_delivery(way_in):
    gateway, site, client = way_in
    with client().stream("GET", stream(site, b"data: one\n\ndata: [DONE]\n\n")) as answer:
        next(answer.iter_raw())
    assert delivered(gateway) == [True]


def test_a_closing_event_counts_in_a_compressed_stream(gateway, plain_site):
    def answer(visit):
        packer = zlib.compressobj(wbits=31)
        visit.start_stream(headers=[("Content-Encoding", "gzip")])
        visit.send_chunk(packer.compress(b"data: [DONE]\n\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        plain_site.wait()

    with gateway.client().stream("GET", plain_site.sell("/stream", answer)) as events:
        assert next(events.iter_lines()) == "data: [DONE]"
    assert delivered(gateway) == [True]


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
    assert delivered(gateway) == [False]


@pytest.mark.parametrize("body", [b"", b"content", gzip.compress(b"content")], ids=len)
def test_a_hang_up_the_moment_that_all_has_come_is_a_delivery(gateway, plain_site, body):
    headers = [("Content-Encoding", "gzip")] * (len(body) > 10)
    url = plain_site.sell("/page", lambda visit: visit.answer(body, headers=headers))
    for _ in range(5):
        with gateway.ask(gateway.head(url)) as connection:
            assert read_answer(connection) == (200, body)
    assert (plain_site.charges, delivered(gateway, 5)) == (5, [True] * 5)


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
    assert (plain_site.charges, delivered(gateway)) == (1, [True])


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
    assert (statuses, plain_site.charges, delivered(gateway)) == ([202] * 5 + [200], 1, [True])


def test_one_agent_cannot_take_over_anothers_purchase(gateway, plain_site):
    url = plain_site.sell("/page", lambda visit: visit.answer(b"", 503))
    for token in (gateway.token, gateway.add_agent("other"), gateway.token):
        gateway.client(token=token).get(url, headers={"Idempotency-Key": "same"})
    assert plain_site.charges == 2


def redirect(site, location, status=302):
    return site.sell("/buy", lambda visit: visit.answer(b"moved", status, [("Location", location)]))


def test_a_followed_redirect_is_delivered_as_its_last_hop_is(way_in):
    gateway, site, make_client = way_in
    client, url = make_client(follow_redirects=True), redirect(site, "/between")
    site.route("/between", lambda visit: visit.answer(b"", 302, [("Location", "file?a=b c")]))
    site.route("/file", lambda visit: visit.answer(b"file", 200 if len(site.payments) > 1 else 500))
    assert (client.get(url).status_code, delivered(gateway)) == (500, [False])
    answer = client.get(url)
    assert (answer.text, site.charges, delivered(gateway)) == ("file", 1, [True])
    assert answer.headers["Guard402-Payment"] == gateway.guard.payments()[0].id
    assert [visit.path for visit in site.visits if visit.payment] == ["/buy"] * 2


def test_a_hop_that_failed_can_be_asked_for_again(gateway, plain_site):
    client, statuses = gateway.client(follow_redirects=True), [500, 200]
    target = plain_site.route("/file", lambda visit: visit.answer(b"", statuses.pop(0)))
    client.get(redirect(plain_site, target))
    assert client.get(target).is_success
    wait_until(lambda: gateway.guard.payments()[0].delivered)


def test_a_redirect_to_a_paywall_does_not_pay_twice(way_in):
    _, site, make_client = way_in
    client = make_client(follow_redirects=True)
    for _ in range(2):
        assert code_of(client.get(redirect(site, "/paid"))) == (402, "paid-redirect")
    assert site.charges == 1
    assert (client.get(f"{site.url}/paid").text, site.charges) == ("paid", 2)  # as it advises


def test_another_agents_request_is_not_the_next_hop(gateway, plain_site):
    gateway.client().get(redirect(plain_site, "/paid"))
    other = gateway.client(token=gateway.add_agent("other"))
    assert other.get(f"{plain_site.url}/paid").text == "paid"


@pytest.mark.parametrize(("status", "is_delivered"), [(302, True), (307, False)])
def test_a_redirect_that_nobody_follows(gateway, plain_site, monkeypatch, status, is_delivered):
    monkeypatch.setattr(limits, "GATEWAY_NEXT_HOP_SECONDS", 0.1)
    gateway.client().get(redirect(plain_site, "/file", status))
    assert delivered(gateway) == [is_delivered]


@pytest.mark.parametrize(("status", "charges"), [(302, 2), (307, 1)])
def test_a_repeat_in_place_of_the_next_hop(gateway, plain_site, status, charges):
    client, url = gateway.client(), redirect(plain_site, "/file", status)
    assert [client.get(url).status_code for _ in range(2)] == [status] * 2
    assert plain_site.charges == charges


def test_by_prefix_only_a_location_in_the_same_origin_is_rewritten(gateway, plain_site):
    def location(given, way="prefix"):
        url = plain_site.route("/a/b", lambda visit: visit.answer(b"", 302, [("Location", given)]))
        return gateway.client(way).get(url).headers["location"]

    inside = f"{gateway.url}/{plain_site.url}"
    assert location("c?d=1#e") == f"{inside}/a/c?d=1#e"
    assert location("/c") == location(f"{plain_site.url}/c") == f"{inside}/c"
    assert location("https://other.test/c") == "https://other.test/c"
    assert location("//other.test/c") == "http://other.test/c"
    assert location("/c", "proxy") == "/c"


def test_by_prefix_one_sellers_cookie_does_not_reach_another(tls_site, plain_site, gateway):
    cookies = ["a=1; Path=/; Domain=shop.test; Secure; HttpOnly", "b=2"]
    url = tls_site.route("/", lambda v: v.answer(headers=[("Set-Cookie", c) for c in cookies]))
    client = gateway.client()
    for each in (tls_site.url, f"{url}again", f"{plain_site.url}/"):
        client.get(each)
    assert sorted(tls_site.visits[1].headers["cookie"].split("; ")) == ["a=1", "b=2"]
    assert plain_site.visits[0].headers["cookie"] is None
