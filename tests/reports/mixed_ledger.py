"""A ledger with every kind of row that a total can get wrong, made by real payments on anvil."""

from decimal import Decimal
from typing import NamedTuple

import httpx
import pytest

from tests.shop import PAYEE, SEPOLIA, URL, Shop, option


class MixedLedger(NamedTuple):
    """Dollars. `moved` is read from the token's balances, and the rest is what was signed for."""

    guard: object  # on the default store, so the `cli` fixture sees the same ledger
    moved: Decimal
    moved_by_host: dict
    at_risk: Decimal = Decimal("0.08")  # $0.03 at shop.test that is not cashed, and the ceiling
    open_ceilings: Decimal = Decimal("0.05")
    undelivered: Decimal = Decimal("0.036")  # that $0.03, and $0.006 that was cashed
    fees: Decimal = Decimal("0.02")
    testnet: Decimal = Decimal("0.007")
    payments: int = 7  # of real money, and not lapsed

    @property
    def spent(self):
        return self.moved + self.at_risk


@pytest.fixture
def mixed_ledger(make_guard, make_seller, permit2, buyer, evm_facilitator):
    from guard402 import SecondOpinions
    from tests.chain.fixtures import Relay, cash, send_unanswered
    from tests.opinions.standins import says, terms_hash
    from tests.rig.faults import Fault
    from tests.rig.permit2 import approve
    from tests.rig.seller import Permit2Seller

    evm, funds = permit2, permit2.balance(buyer.address)
    approve(evm, buyer.address, 1_000_000)
    seller, adviser = make_seller(), make_seller(price="0.02")
    advice = says(payment_terms_sha256=terms_hash(payee=seller.payee))
    adviser.paid("GET /v1/products/endpoint-spot-check")(lambda: advice)
    opinions = SecondOpinions(agent={"when": "always", "url": adviser.url, "pay_to": adviser.payee})
    metered = Permit2Seller(evm, evm_facilitator, way="upto", price="0.05")
    with Relay(evm).serving() as relay, metered.serving(), httpx.Client() as client:
        guard = make_guard(buyer.key, rpc={"base": [evm.rpc_url, relay.url]})
        guard.wrap(client)

        with guard.scope(agent="scout", run="job-7", task="search"):
            seller.script(Fault.BAD_GATEWAY_BEFORE)  # The retry is charged once.
            assert [client.get(f"{seller.url}/data").status_code for _ in "12"] == [502, 200]
            for metered.charge in (1234, 0):  # The first is lowered, and the second stays open.
                client.get(f"{metered.url}/data?charge={metered.charge}").raise_for_status()
        with make_guard(buyer.key, opinions=opinions).wrap(httpx.Client()) as advised:
            advised.get(f"{seller.url}/data").raise_for_status()

        Shop(option(7000, **SEPOLIA)).client(guard).get(f"{URL}/testnet")
        cash(evm, send_unanswered(guard, Shop(option(6000)), f"{URL}/cashed")[1])
        send_unanswered(guard, Shop(option(30_000)), f"{URL}/held")
        send_unanswered(guard, lapsing := Shop(option(90_000)), f"{URL}/lapsed")
        evm.cancel(buyer, lapsing.authorizations[0]["nonce"])
        evm.mine(9)
        guard.resolve()

        def dollars(*payees):
            return Decimal(sum(map(evm.balance, payees))) / 10**6

        by_host = {"127.0.0.1": dollars(seller.payee, adviser.payee, metered.payee)}
        moved = Decimal(funds - evm.balance(buyer.address)) / 10**6
        yield MixedLedger(guard, moved, by_host | {"shop.test": dollars(PAYEE)})
