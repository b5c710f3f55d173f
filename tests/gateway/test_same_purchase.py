"""Which requests to a gateway are one purchase."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from guard402.facade.roster import replace_token
from tests.gateway.rig import PATIENCE, code_of
from tests.rig.waiting import wait_until


def failing(site, times):
    """A paid route that fails so many times, and then gives its content."""

    def answer(visit):
        visit.body()
        visit.answer(b"content", 503 if len(site.payments) <= times else 200)

    return site.sell("/page", answer)


def test_by_prefix_proxy_and_mcp_it_is_one_purchase(tls_site, serve):
    gateway, url = serve(), failing(tls_site, 3)
    gateway.client().post(f"{url}?a=1&b=2", json={"x": 1, "y": 2})
    gateway.client("proxy").post(f"{url}?b=2&a=1", json={"y": 2, "x": 1})
    as_an_sdk = {"headers": {"Authorization": f"Bearer {gateway.token}"}, "timeout": PATIENCE}
    httpx.post(f"{gateway.url}/{url}?a=1&b=2", json={"x": 1, "y": 2}, **as_an_sdk)
    arguments = {"url": f"{url}?a=1&b=2", "method": "POST", "body": '{"x": 1, "y": 2}'}
    call = {"method": "tools/call", "params": {"name": "fetch", "arguments": arguments}}
    answer = httpx.post(f"{gateway.url}/mcp", json={"jsonrpc": "2.0", "id": 1} | call, **as_an_sdk)
    assert not answer.json()["result"].get("isError")
    assert (len(tls_site.payments), tls_site.charges, gateway.delivered()) == (4, 1, [True])


def test_an_upload_is_one_purchase_however_it_is_framed(gateway, plain_site):
    client, url = gateway.client(), failing(plain_site, 1)
    body = json.dumps({"text": "x" * 1000}).encode()
    client.post(url, content=iter([body[:9], body[9:]]))
    assert (client.post(url, content=body).status_code, plain_site.charges) == (200, 1)


def test_a_new_label_or_a_new_token_makes_no_new_purchase(gateway, plain_site):
    url = failing(plain_site, 2)
    for run in "ab":
        gateway.client().get(url, headers={"Guard402-Run": run, "Guard402-Task": run})
    gateway.client(token=replace_token(gateway.guard.agent("scout"))).get(url)
    [payment] = gateway.payments_once_ended()
    assert (plain_site.charges, payment.run, payment.delivered) == (1, "a", True)


def test_an_agent_cannot_use_up_anothers_run_by_naming_it(gateway, plain_site):
    url, label = f"{plain_site.url}/paid", {"Guard402-Run": "job"}
    own, other = gateway.client(), gateway.client(token=gateway.add_agent("other"))
    gateway.guard.agent("scout").run("job", budget="0.01")
    assert [other.get(url, headers=label).status_code for _ in range(2)] == [200, 200]
    assert [own.get(url, headers=label).status_code for _ in range(2)] == [200, 402]


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "same"}], ids=["no key", "key"])
def test_one_agent_cannot_take_over_anothers_purchase(gateway, plain_site, headers):
    url = failing(plain_site, 3)
    for token in (gateway.token, gateway.add_agent("other"), gateway.token):
        gateway.client(token=token).get(url, headers=headers)
    first, others, again = plain_site.payments
    assert (plain_site.charges, first == again != others) == (2, True)


def test_parallel_requests_under_one_key_pay_once_and_it_stays_free_for_others(gateway, plain_site):
    url = plain_site.sell("/slow", lambda visit: plain_site.wait() or visit.answer())
    key = {"Idempotency-Key": "once"}
    client = gateway.client(headers=key)
    with ThreadPoolExecutor(2) as threads:
        answers = threads.map(client.get, [url] * 2)
        wait_until(lambda: len(plain_site.visits) == 3)
        plain_site.released.set()
        bought, refused = sorted(answers, key=lambda answer: answer.status_code)
    assert (bought.status_code, code_of(refused)) == (200, (402, "already-delivered"))
    assert gateway.client(token=gateway.add_agent("other"), headers=key).get(url).is_success
    assert plain_site.charges == 2


def test_each_range_is_a_purchase(gateway, plain_site):
    client, url = gateway.client(), failing(plain_site, 3)
    for span in ("0-9", "10-19", "0-9"):
        client.get(url, headers={"Range": f"bytes={span}"})
    assert plain_site.charges == 2
