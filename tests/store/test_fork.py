"""A guard made before `fork`, as pre-forking servers make theirs."""

import os
import signal
import time

import httpx
import pytest

from tests.fixtures import on_both_stores
from tests.shop import URL

pytestmark = [on_both_stores, pytest.mark.filterwarnings("ignore:This process .* multi-threaded")]


def fork(work):
    child = os.fork()
    if child == 0:
        try:
            work()
        finally:
            os._exit(0)
    return child


def test_it_works_in_parent_and_child(guard, shop):
    client = shop.client(guard)
    client.get(URL)
    os.waitpid(fork(lambda: client.get(URL)), 0)
    client.get(URL)
    assert [payment.delivered for payment in guard.payments()] == [True] * 3


def test_a_child_does_not_keep_its_dead_parents_purchase_alive(guard, shop, tmp_path):
    def die_leaving_a_child(request):
        (tmp_path / "orphan").write_text(str(fork(lambda: time.sleep(60))))
        os._exit(0)

    shop.answers = [die_leaving_a_child]
    os.waitpid(fork(lambda: shop.client(guard).get(URL)), 0)
    shop.answers = [httpx.Response(200)]
    time.sleep(0.3)  # for the orphan to start, and the server to see the connection close
    try:
        shop.client(guard).get(URL)
    finally:
        os.kill(int((tmp_path / "orphan").read_text()), signal.SIGKILL)
    assert len(guard.payments()) == 1
