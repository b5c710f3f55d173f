"""requests and aiohttp against the official seller and facilitator, and a real token contract."""

import hashlib
import json

import pytest

from guard402 import payment_of
from tests.clients.sessions import LIBRARIES, in_a_loop, session_of

CENT = 10_000


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("version", [1, 2])
@in_a_loop
async def test_a_payment_settles(library, version, make_guard, make_seller, evm, buyer):
    seller, before = make_seller(version=version), evm.balance(buyer.address)
    async with session_of(library, make_guard(buyer.key)) as session:
        answer = await session.get(f"{seller.url}/data")
    assert json.loads(answer.text) == {"data": "paid"}
    assert evm.balance(seller.payee) == before - evm.balance(buyer.address) == CENT
    payment = payment_of(answer.response)
    assert (payment.state, payment.delivered) == ("settled", True)
    assert evm.rpc("eth_getTransactionReceipt", payment.transaction)["status"] == "0x1"


@pytest.mark.parametrize("library", LIBRARIES)
@in_a_loop
async def test_a_streamed_request_body_arrives_whole(library, make_guard, seller, buyer):
    chunks = [b"a" * 900_000, b"b" * 900_000]
    async with session_of(library, make_guard(buyer.key)) as session:
        answer = await session.post(f"{seller.url}/echo", data=session.generator(*chunks))
    assert json.loads(answer.text)["sha256"] == hashlib.sha256(b"".join(chunks)).hexdigest()
