"""A purchase, in each of the three ways in."""

import pytest

from guard402.testing import SandboxSeller
from tests.gateway.rig import WAYS, wait_until


@pytest.mark.parametrize("way", WAYS)
def test_it_buys_for_the_agent(gateway, way):
    seller = SandboxSeller()
    with seller.serve() as url:
        answer = gateway.client(way).get(f"{url}/data")
    assert answer.json() == {"paid": True, "path": "/data"}
    [payment] = wait_until(lambda: [p for p in gateway.guard.payments() if p.delivered])
    assert (payment.id, payment.agent) == (answer.headers["Guard402-Payment"], "scout")
