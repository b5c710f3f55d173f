"""Real `serve` processes and the official seller: whatever fails, the balance falls once."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from guard402.facade.roster import revoke_token
from tests.fixtures import on_both_stores
from tests.gateway.rig import PATIENCE, code_of, read_answer, read_until, spend_until_refused
from tests.rig.faults import Stall

CENT = 10_000


@pytest.fixture
def charged(evm, buyer, seller):
    """What the buyer has lost, once the seller has tried to cash every signature that it saw."""
    before = evm.balance(buyer.address)

    def charged():
        for header in set(seller.payment_headers):
            with contextlib.suppress(RuntimeError):
                evm.submit(header)
        return before - evm.balance(buyer.address)

    return charged


def stalled(gateway, seller, at, path):
    """The connection of an agent whose paid request has got that far."""
    seller.script(stall := Stall(at))
    connection = gateway.ask(gateway.head(seller.url + path))
    assert stall.reached.wait(PATIENCE)
    return connection


def test_an_agent_that_gives_up_is_charged_once(serve, buyer, seller, charged):
    """This seller does not replay, so a retry after settlement is told that it has paid."""
    gateway = serve(key=buyer.key)
    client = gateway.client()

    stalled(gateway, seller, "before", "/data?case=1").close()
    assert client.get(f"{seller.url}/data?case=1").json() == {"data": "paid"}
    assert charged() == CENT

    stalled(gateway, seller, "after", "/data?case=2").close()
    assert code_of(client.get(f"{seller.url}/data?case=2")) == (402, "paid_not_delivered")
    assert charged() == 2 * CENT

    with stalled(gateway, seller, "midway", "/stream") as connection:
        read_until(connection, b"data: one")
    assert code_of(client.get(f"{seller.url}/stream")) == (402, "paid_not_delivered")
    assert charged() == 3 * CENT


@on_both_stores
def test_a_gateway_that_is_killed_in_mid_payment_charges_once(serve, buyer, seller, charged):
    killed, other = serve(key=buyer.key), serve(key=buyer.key)
    for at in ("before", "after"):
        stalled(killed, seller, at, f"/data?at={at}")
    killed.kill()
    client = other.client(token=killed.token)
    assert client.get(f"{seller.url}/data?at=before").json() == {"data": "paid"}
    assert code_of(client.get(f"{seller.url}/data?at=after")) == (402, "paid_not_delivered")
    assert charged() == 2 * CENT


@pytest.mark.parametrize(("store", "count"), [("sqlite", 1), ("postgres", 2)], indirect=["store"])
def test_twenty_agents_each_stop_at_their_own_budget(serve, buyer, seller, charged, count):
    """Each agent asks all of the gateways at once."""
    gateways = [serve(key=buyer.key) for _ in range(count)]
    cents = {f"a{number}": 1 + number % 3 for number in range(20)}
    tokens = [gateways[0].add_agent(name, per_day=f"0.0{most}") for name, most in cents.items()]
    clients = [each.client("proxy", token, timeout=150) for token in tokens for each in gateways]
    with ThreadPoolExecutor(len(clients)) as threads:
        bought = list(threads.map(partial(spend_until_refused, url=f"{seller.url}/data"), clients))
    by_agent = [sum(bought[at : at + count]) for at in range(0, len(bought), count)]
    assert by_agent == list(cents.values())
    assert Counter(payment.agent for payment in gateways[0].guard.payments()) == cents
    assert charged() == sum(cents.values()) * CENT


@on_both_stores
def test_a_revoked_token_fails_on_connections_that_are_open(serve, buyer, seller, charged):
    gateway, host = serve(key=buyer.key), seller.url.removeprefix("http://")
    rest = f"HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: Bearer {gateway.token}\r\n\r\n"
    requests = {
        gateway.connect(): gateway.head(f"{seller.url}/data"),
        gateway.connect(): f"GET {seller.url}/data {rest}".encode(),
        gateway.tunnel(host)[0]: f"GET /data HTTP/1.1\r\nHost: {host}\r\n\r\n".encode(),
    }

    def statuses():
        return [each.sendall(ask) or read_answer(each)[0] for each, ask in requests.items()]

    assert statuses() == [200, 200, 200]
    revoke_token(gateway.guard.agent("scout"))
    assert statuses() == [401, 407, 407]
    assert charged() == 3 * CENT
