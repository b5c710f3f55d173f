"""The agent follows a paid redirect itself, and its request for the target decides the delivery."""

import socket

import pytest

from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.serving.gateway.admission import stored_agents
from tests.gateway.rig import PATIENCE, code_of, read_answer
from tests.rig.waiting import wait_until


def redirect(site, location, status=302):
    return site.sell("/buy", lambda visit: visit.answer(b"moved", status, [("Location", location)]))


def test_a_followed_redirect_is_delivered_as_its_last_hop_is(way_in):
    gateway, site, make_client = way_in
    client, url = make_client(follow_redirects=True), redirect(site, "/between")
    site.route("/between", lambda visit: visit.answer(b"", 302, [("Location", "file?a=b c")]))
    site.route("/file", lambda visit: visit.answer(b"file", 200 if len(site.payments) > 1 else 500))
    assert (client.get(url).status_code, gateway.delivered()) == (500, [False])
    answer = client.get(url)
    assert (answer.text, site.charges, gateway.delivered()) == ("file", 1, [True])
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
    assert gateway.delivered() == [is_delivered]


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


def test_a_hop_is_the_latest_redirects_that_leads_there(gateway, plain_site):
    url = redirect(plain_site, plain_site.route("/file", lambda visit: visit.answer(b"", 500)))
    gateway.client().get(f"{url}?unfollowed")
    for _ in range(2):
        assert gateway.client(follow_redirects=True).get(url).status_code == 500
    assert plain_site.charges == 2


def test_a_307_that_was_given_up_leaves_the_retrys_record_alone(gateway, plain_site, monkeypatch):
    client = gateway.client()
    client.get(redirect(plain_site, "/file", 307))
    assert client.get(plain_site.sell("/buy", lambda visit: visit.answer())).is_success
    gateway.delivered()
    monkeypatch.setattr(limits, "GATEWAY_NEXT_HOP_SECONDS", 0)
    # Once this later redirect has expired, so has the first.
    client.get(plain_site.sell("/other", lambda v: v.answer(b"", 302, [("Location", "/")])))
    gateway.delivered(2)
    assert sorted(payment.http_status for payment in gateway.guard.payments()) == [200, 302]


@pytest.mark.parametrize("options", [{}, {"tunnel": ["shop.test"]}], ids=["decrypted", "carried"])
def test_a_hop_whose_tunnel_cannot_open_has_failed(make_gateway, plain_site, monkeypatch, options):
    def resolve(host):
        raise socket.gaierror("no such name")

    monkeypatch.setattr("guard402.io.destinations.system_resolver", resolve)
    gateway, url = make_gateway(**options), redirect(plain_site, "https://shop.test/file")
    for _ in range(2):
        assert gateway.client("proxy").get(url).status_code == 302
        assert gateway.tunnel("shop.test:443")[1] == 502
    assert (plain_site.charges, gateway.delivered()) == (1, [False])


def test_another_agents_tunnel_fails_no_hop(gateway, plain_site):
    """The gateway refuses a tunnel to its own port."""
    place = f"127.0.0.1:{gateway.port}"
    client, url = gateway.client("proxy"), redirect(plain_site, f"https://{place}/file")
    client.get(url)
    assert gateway.tunnel(place, gateway.add_agent("other"))[1] == 403
    client.get(url)
    assert plain_site.charges == 2


def test_a_hop_asks_only_for_codings_in_which_a_closing_event_shows(gateway, plain_site):
    client = gateway.client(follow_redirects=True, headers={"Accept-Encoding": "br, gzip"})
    client.get(redirect(plain_site, "/file"))
    asked = [visit.headers["accept-encoding"] for visit in plain_site.visits]
    assert asked == ["br, gzip", "gzip", "gzip"]


def test_a_hang_up_in_the_hop_leaves_the_purchase_open(gateway, plain_site):
    plain_site.route("/file", lambda visit: visit.start_stream() or plain_site.wait())
    client, url = gateway.client(follow_redirects=True), redirect(plain_site, "/file")
    for _ in range(2):
        with client.stream("GET", url) as answer:
            assert answer.status_code == 200
    assert (plain_site.charges, gateway.delivered()) == (1, [False])


def test_a_hop_outlasts_a_change_of_the_config(serve, plain_site, home):
    gateway, config = serve(), home / "config.toml"
    client = gateway.client()
    client.get(redirect(plain_site, "/file"))
    config.write_text(config.read_text() + '[policy]\nper_payment = "0.001"\n')
    assert code_of(client.get(f"{plain_site.url}/paid")) == (402, "price-cap")
    assert (client.get(f"{plain_site.url}/file").text, gateway.delivered()) == ("free", [True])


def test_a_redirect_that_comes_during_a_stop_is_not_delivered(serve, plain_site):
    def answer(visit):
        plain_site.wait()
        visit.answer(b"", 302, [("Location", "/file")])

    gateway = serve()
    idle, paying = gateway.connect(), gateway.ask(gateway.head(plain_site.sell("/buy", answer)))
    wait_until(lambda: plain_site.payments)
    gateway.process.terminate()
    assert idle.recv(1) == b""
    plain_site.released.set()
    assert read_answer(paying)[0] == 302
    paying.close()
    assert (gateway.process.wait(PATIENCE), gateway.delivered()) == (0, [False])


def test_a_hop_that_meets_a_store_outage_leaves_the_purchase_open(make_gateway, plain_site):
    outage = []

    def admission(guard, token):
        if outage:
            raise outage.pop()
        return stored_agents(guard, token)

    def answer(visit):
        if len(plain_site.payments) == 1:
            outage.append(StoreError("store_unavailable", "it stayed locked"))
        visit.answer(b"", 302, [("Location", "/file")])

    gateway, url = make_gateway(admission=admission), plain_site.sell("/buy", answer)
    client = gateway.client(follow_redirects=True)
    assert [client.get(url).status_code for _ in range(2)] == [503, 200]
    assert plain_site.charges == 1


def test_a_hop_that_finds_the_gateway_full_leaves_the_purchase_open(
    make_gateway, plain_site, monkeypatch
):
    monkeypatch.setattr(limits, "GATEWAY_CONNECTIONS", 1)
    gateway, url = make_gateway(), redirect(plain_site, "/file")
    client = gateway.client()
    client.get(url)
    assert gateway.client().get(f"{plain_site.url}/file").status_code == 503
    assert (client.get(url).status_code, plain_site.charges) == (302, 1)
