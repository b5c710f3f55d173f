"""Real `serve` processes and the official seller: whatever fails, the balance falls once."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from guard402.facade.roster import revoke_token
from tests.gateway.rig import PATIENCE, code_of, read_until, spend_until_refused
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


def test_a_gateway_that_is_killed_in_mid_payment_charges_once(serve, buyer, seller, charged):
    killed = serve(key=buyer.key)
    for at in ("before", "after"):
        stalled(killed, seller, at, f"/data?at={at}")
    killed.process.kill()
    killed.process.wait()
    client = serve(key=buyer.key).client(token=killed.token)
    assert client.get(f"{seller.url}/data?at=before").json() == {"data": "paid"}
    assert code_of(client.get(f"{seller.url}/data?at=after")) == (402, "paid_not_delivered")
    assert charged() == 2 * CENT


def test_twenty_agents_each_stop_at_their_own_budget(serve, evm, buyer, seller):
    gateway, before = serve(key=buyer.key), evm.balance(buyer.address)
    cents = [1 + number % 2 for number in range(20)]
    clients = [
        gateway.client("proxy", gateway.add_agent(f"a{number}", per_day=f"0.0{most}"), timeout=150)
        for number, most in enumerate(cents)
    ]
    url = f"{seller.url}/data"
    with ThreadPoolExecutor(20) as threads:
        assert list(threads.map(lambda client: spend_until_refused(client, url), clients)) == cents
    assert before - evm.balance(buyer.address) == sum(cents) * CENT

    revoke_token(gateway.guard.agent("a0", per_day="1"))
    gateway.guard.agent("a1", per_day="1")
    assert code_of(clients[0].get(url)) == (407, "bad_token")
    assert clients[1].get(url).is_success
