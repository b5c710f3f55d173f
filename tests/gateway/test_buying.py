"""A purchase, in each of the three ways in."""

import hashlib
import os
from decimal import Decimal

import httpx
import pytest

from guard402.model import limits
from guard402.serving.gateway.admission import Admitted
from guard402.testing import SandboxSeller
from tests.gateway.rig import code_of, read_answer, read_until


def test_it_buys_for_the_agent(way_in):
    gateway, site, client = way_in
    labels = {"Guard402-Run": "job-7", "Guard402-Task": "search"}
    answer = client().get(f"{site.url}/paid", headers=labels)
    [payment] = gateway.payments_once_ended()
    assert (answer.text, answer.headers["Guard402-Payment"]) == ("paid", payment.id)
    assert (payment.agent, payment.run, payment.task) == ("scout", "job-7", "search")
    assert payment.delivered
    assert not [name for visit in site.visits for name in visit.headers if "guard" in name.lower()]


@pytest.mark.parametrize("version", [1, 2])
def test_a_seller_that_checks_signatures_is_paid_for_each_call(gateway, version):
    seller, client = SandboxSeller(version=version), gateway.client()
    with seller.serve() as url:
        answers = [client.post(f"{url}/data", json={"q": 1}) for _ in range(3)]
    assert [answer.json()["paid"] for answer in answers] == [True] * 3
    assert seller.charged == Decimal("0.03")
    assert not [name for name in answers[0].headers if "payment-re" in name]


def test_a_hold_is_a_402_with_its_id(way_in):
    gateway, site, client = way_in
    careful = client(gateway.add_agent("careful", approve_above="0.001"))
    held = careful.get(f"{site.url}/paid")
    [hold] = gateway.guard.holds()
    assert (held.status_code, held.json()["error"]["id"], site.payments) == (402, hold.id, [])
    assert "payment-required" not in held.headers
    gateway.guard.approve(hold.id)
    assert careful.get(f"{site.url}/paid").text == "paid"


def test_a_new_run_is_no_way_round_the_agents_budget(gateway, plain_site):
    client = gateway.client(token=gateway.add_agent("small", per_day="0.01"))
    first, second = (
        client.get(f"{plain_site.url}/paid", headers={"Guard402-Run": run}) for run in "ab"
    )
    assert (first.text, code_of(second)) == ("paid", (402, "budget"))


def test_a_label_that_is_too_long_is_refused(gateway, plain_site):
    answer = gateway.client().get(f"{plain_site.url}/paid", headers={"Guard402-Task": "x" * 201})
    assert (code_of(answer), plain_site.visits) == ((400, "bad_label"), [])


def test_another_admission_can_book_to_a_run_that_no_header_changes(make_gateway, plain_site):
    def admission(guard, token):
        return Admitted(guard.run("only"), may_name_run=False) if token == "g402_own" else None

    origins, refusals = [], []
    gateway = make_gateway(
        admission=admission, on_request=origins.append, on_refusal=refusals.append
    )
    client, url = gateway.client(token="g402_own"), f"{plain_site.url}/paid"
    assert code_of(client.get(url, headers={"Guard402-Run": "other"})) == (400, "run_refused")
    assert client.get(url).text == "paid"
    assert [(each.run, each.agent) for each in gateway.guard.payments()] == [("only", None)]
    assert (origins, [each.code for each in refusals]) == ([plain_site.url], ["run_refused"])


def digest(visit):
    visit.answer(hashlib.sha256(visit.body()).hexdigest().encode())


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_upload_that_meets_a_402_midway_is_sent_again_whole(way_in, is_chunked):
    _, site, client = way_in
    body = os.urandom(12 * limits.MIB)
    parts = (body[at : at + 100_000] for at in range(0, len(body), 100_000))
    answer = client().post(site.sell("/upload", digest), content=parts if is_chunked else body)
    assert answer.text == hashlib.sha256(body).hexdigest()


def test_an_upload_is_paid_for_though_the_seller_never_reads_the_first(gateway, plain_site):
    url = plain_site.sell("/upload", digest)
    paywall = plain_site._routes["/upload"]

    def deaf(visit):
        if not visit.payment:
            visit.body = plain_site.wait
        paywall(visit)

    plain_site.route("/upload", deaf)
    body = os.urandom(32 * limits.MIB)
    assert (
        gateway.client(timeout=20).post(url, content=body).text == hashlib.sha256(body).hexdigest()
    )


@pytest.mark.parametrize("is_chunked", [False, True])
def test_an_upload_that_cannot_be_kept_is_sent_free_and_never_paid(
    gateway, plain_site, monkeypatch, is_chunked
):
    monkeypatch.setattr(limits, "GATEWAY_PAID_UPLOAD_BYTES", 100_000)
    client, body = gateway.client(), os.urandom(300_000)

    def post(url):
        return client.post(url, content=iter([body]) if is_chunked else body)

    assert post(plain_site.route("/free", digest)).text == hashlib.sha256(body).hexdigest()
    assert code_of(post(plain_site.sell("/upload", digest))) == (413, "upload_too_large")
    assert gateway.guard.payments() == []


def test_an_upload_that_breaks_off_is_never_paid_for(gateway, plain_site):
    head = gateway.head(f"{plain_site.url}/paid", "Content-Length: 200000", method="POST")
    connection = gateway.ask(head + b"x" * 150_000)
    connection.shutdown(1)
    assert read_answer(connection)[0] == 400
    assert gateway.guard.payments() == []


def test_an_upload_is_paid_for_though_the_seller_hangs_up_on_the_first(way_in):
    _, site, client = way_in
    url, paywall = site.sell("/upload", digest), site._routes["/upload"]

    def curt(visit):
        if not visit.payment:
            visit.body = visit.hang_up
        paywall(visit)

    site.route("/upload", curt)
    body = os.urandom(12 * limits.MIB)
    assert client().post(url, content=body).text == hashlib.sha256(body).hexdigest()


@pytest.mark.parametrize("size", [10, 2 * limits.MIB])
def test_an_upload_that_waits_for_100_continue_is_paid_for(gateway, plain_site, size):
    url, body = plain_site.sell("/upload", digest), os.urandom(size)
    lines = f"Content-Length: {size}", "Expect: 100-continue"
    connection = gateway.ask(gateway.head(url, *lines, method="POST"))
    assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
    connection.sendall(body)
    assert read_answer(connection) == (200, hashlib.sha256(body).hexdigest().encode())
    assert (plain_site.charges, gateway.delivered()) == (1, [True])


def test_a_402s_cookie_goes_with_its_payment_and_to_its_agent_alone(way_in):
    gateway, site, client = way_in
    url = site.sell("/shop", lambda visit: visit.answer(), [("Set-Cookie", "quote=17")])
    assert client().get(url).headers["set-cookie"] == "quote=17"
    client(gateway.add_agent("other")).get(f"{site.url}/free")
    assert [visit.headers["cookie"] for visit in site.visits] == [None, "quote=17", None]


def test_a_402_that_is_not_x402_is_passed_on(gateway, plain_site):
    url = plain_site.route("/plan", lambda visit: visit.answer(b"Upgrade your plan", 402))
    answer = gateway.client().get(url)
    assert (answer.status_code, answer.text) == (402, "Upgrade your plan")


def test_the_token_can_stand_in_for_an_api_key(gateway, plain_site):
    url, token = f"{gateway.url}/{plain_site.url}/paid", gateway.token
    for headers in ({"Authorization": f"Bearer {token}"}, {"x-api-key": token}):
        assert httpx.get(url, headers=headers, verify=False).text == "paid"
    assert not [visit for visit in plain_site.visits if token in str(visit.headers)]


def test_by_prefix_one_sellers_cookie_does_not_reach_another(tls_site, plain_site, gateway):
    cookies = ["a=1; Path=/; Domain=shop.test; Secure; HttpOnly", "b=2"]
    url = tls_site.route("/", lambda v: v.answer(headers=[("Set-Cookie", c) for c in cookies]))
    client = gateway.client()
    for each in (tls_site.url, f"{url}again", f"{plain_site.url}/"):
        client.get(each)
    assert sorted(tls_site.visits[1].headers["cookie"].split("; ")) == ["a=1", "b=2"]
    assert plain_site.visits[0].headers["cookie"] is None
