"""Settlement often takes longer than a client is set to wait."""

import threading

from tests.rig.faults import Stall


def test_a_paid_request_outlasts_the_clients_timeout(connect, make_guard, seller, evm, buyer):
    stall = Stall("after")
    seller.script(stall)
    caller = connect(make_guard(buyer.key), timeout=0.75)
    caller.get(f"{seller.url}/free", timeout=30)  # warms the seller up

    def settle_slowly():
        if stall.reached.wait(30):
            threading.Timer(1, stall.release).start()

    threading.Thread(target=settle_slowly, daemon=True).start()

    assert caller.get(f"{seller.url}/data").json() == {"data": "paid"}
    assert evm.balance(seller.payee) == 10_000
