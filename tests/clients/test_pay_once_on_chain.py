"""Whatever fails, the buyer's balance falls once."""

import asyncio
import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from guard402 import PaymentFailed
from tests.rig.faults import Fault, Stall

CENT = 10_000


@pytest.fixture
def guard(make_guard, buyer):
    return make_guard(buyer.key)


@pytest.fixture
def charged(evm, buyer):
    """What the buyer has lost, once the seller has tried to cash every signature that it saw."""
    before = evm.balance(buyer.address)

    def charged(seller):
        for header in seller.payment_headers:
            with contextlib.suppress(RuntimeError):
                evm.submit(header)
        return before - evm.balance(buyer.address)

    return charged


def expect_paid_not_delivered(send):
    with pytest.raises(PaymentFailed) as failure:
        send()
    assert failure.value.code == "paid_not_delivered"


@pytest.mark.parametrize("fault", [Fault.LOSE_ANSWER, Fault.BREAK_BODY])
def test_an_answer_lost_after_settlement(connect, guard, seller, charged, fault):
    """Report 1."""
    caller, url = connect(guard), f"{seller.url}/data"
    seller.script(fault)
    with pytest.raises(caller.library.TransportError) as error:
        caller.get(url)
    assert guard.payments()[0].id in error.value.__notes__[0]

    expect_paid_not_delivered(lambda: caller.get(url))
    assert charged(seller) == CENT


def test_a_502_before_settlement(connect, guard, seller, charged):
    caller = connect(guard)
    seller.script(Fault.BAD_GATEWAY_BEFORE)
    assert [caller.get(f"{seller.url}/data").status_code for _ in range(2)] == [502, 200]
    assert charged(seller) == CENT


def test_a_price_that_changed_between_attempts(connect, guard, seller, charged):
    caller = connect(guard)
    seller.script(Fault.BAD_GATEWAY_BEFORE)
    caller.get(f"{seller.url}/data")
    seller.price = "0.008"
    assert caller.get(f"{seller.url}/data").is_success
    assert (len(set(seller.payment_headers)), charged(seller)) == (2, 8000)


def test_a_first_signature_that_expired(guard, make_seller, evm, clock, charged):
    seller, client = make_seller(max_timeout=60), guard.wrap(httpx.Client())
    seller.script(Fault.BAD_GATEWAY_BEFORE)
    client.get(f"{seller.url}/data")
    evm.warp(90)
    clock.advance(90)
    with pytest.raises(RuntimeError, match="expired"):
        evm.submit(seller.payment_headers[0])

    assert client.get(f"{seller.url}/data").is_success
    assert (len(guard.payments()), charged(seller)) == (1, CENT)


AGENT = """
import os, sys, httpx
from guard402 import EvmSigner, Guard, PaymentFailed

client = Guard([EvmSigner.from_key(os.environ["KEY"])]).wrap(httpx.Client())
try:
    print(client.get(sys.argv[1]).status_code)
except PaymentFailed as failure:
    print(failure.code)
"""


@pytest.mark.parametrize(("at", "outcome"), [("before", "200"), ("after", "paid_not_delivered")])
def test_a_process_killed_after_sending(seller, buyer, charged, monkeypatch, at, outcome):
    monkeypatch.setenv("KEY", buyer.key)
    agent, stall = [sys.executable, "-c", AGENT, f"{seller.url}/data"], Stall(at)
    seller.script(stall)
    with subprocess.Popen(agent) as first:
        assert stall.reached.wait(60)
        first.kill()

    assert subprocess.check_output(agent, text=True).strip() == outcome
    assert charged(seller) == CENT


def test_a_live_process_keeps_its_purchase(guard, seller, buyer, charged, monkeypatch):
    monkeypatch.setenv("KEY", buyer.key)
    agent, stall = [sys.executable, "-c", AGENT, f"{seller.url}/data"], Stall("after")
    seller.script(stall)
    with subprocess.Popen(agent, stdout=subprocess.PIPE, text=True) as first:
        assert stall.reached.wait(60)
        assert guard.wrap(httpx.Client()).get(f"{seller.url}/data").is_success
        stall.release()
        assert first.stdout.read().strip() == "200"
    assert charged(seller) == 2 * CENT


@pytest.mark.parametrize("at", ["after", "midway"])
def test_a_cancelled_task(guard, seller, charged, at):
    url, stall = f"{seller.url}/stream", Stall(at)
    seller.script(stall)

    async def main():
        async with guard.wrap(httpx.AsyncClient()) as client:
            task = asyncio.create_task(client.get(url))
            await asyncio.to_thread(stall.reached.wait)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await client.get(url)

    expect_paid_not_delivered(lambda: asyncio.run(main()))
    assert charged(seller) == CENT


def test_a_multipart_upload(connect, guard, seller, charged):
    caller, files = connect(guard), {"file": ("a.bin", b"x" * 1_500_000)}
    seller.script(Fault.BAD_GATEWAY_BEFORE)
    assert caller.post(f"{seller.url}/echo", files=files).status_code == 502
    assert caller.post(f"{seller.url}/echo", files=files).json()["length"] > 1_500_000
    assert charged(seller) == CENT


def test_parallel_equal_requests_and_deliberate_repeats_are_all_served(guard, seller, charged):
    """With report 34."""
    url, stalls = f"{seller.url}/data", [Stall("after") for _ in range(5)]
    seller.script(*stalls)
    with guard.wrap(httpx.Client()) as client, ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(client.get, url) for _ in range(5)]
        assert all(stall.reached.wait(60) for stall in stalls)
        for stall in stalls:
            stall.release()
        answers = [call.result() for call in calls] + [client.get(url) for _ in range(3)]
    assert [answer.json() for answer in answers] == [{"data": "paid"}] * 8
    assert charged(seller) == 8 * CENT


def test_parallel_tasks_are_all_served(guard, seller, charged):
    async def main():
        async with guard.wrap(httpx.AsyncClient()) as client:
            return await asyncio.gather(*[client.get(f"{seller.url}/data") for _ in range(5)])

    assert [answer.status_code for answer in asyncio.run(main())] == [200] * 5
    assert charged(seller) == 5 * CENT
