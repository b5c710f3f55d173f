"""`guard402 pay` as a process, against the official seller and a real token contract."""

import hashlib
import json
import signal
import subprocess

import pytest

from tests.cli.processes import COMMAND, run_process
from tests.rig.faults import Fault, Stall

CENT = 10_000
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def wallet(home, buyer, monkeypatch):
    monkeypatch.setenv("GUARD402_EVM_KEY", buyer.key)


@pytest.mark.parametrize("version", [1, 2])
def test_a_payment_settles(make_seller, evm, buyer, version):
    seller, before = make_seller(version=version), evm.balance(buyer.address)
    result = run_process("pay", f"{seller.url}/echo", "-d", "@-", stdin=b"\0\xff\n")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["sha256"] == hashlib.sha256(b"\0\xff\n").hexdigest()
    assert evm.balance(seller.payee) == before - evm.balance(buyer.address) == CENT


@pytest.mark.parametrize("fault", [Fault.LOSE_ANSWER, Fault.BREAK_BODY])
def test_repeating_the_command_after_a_fault_is_charged_once(cli, seller, evm, fault):
    seller.script(fault)
    assert [cli("pay", f"{seller.url}/data").code for _ in range(2)] == [4, 4]
    assert evm.balance(seller.payee) == CENT


@pytest.mark.parametrize("at", ["after", "midway"])
def test_ctrl_c_after_paying_exits_4_with_the_id(seller, guard, at):
    seller.script(stall := Stall(at))
    with subprocess.Popen([*COMMAND, "pay", f"{seller.url}/stream"], **PIPES) as process:
        assert stall.reached.wait(60)
        if at == "midway":
            assert process.stdout.read(5) == b"data:"  # The body streams.
        process.send_signal(signal.SIGINT)
        _, talk = process.communicate()
    [payment] = guard.payments()
    assert (process.returncode, payment.delivered) == (4, False)
    assert payment.id in talk.decode()


def test_the_timeout_bounds_a_paid_request(cli, seller):
    seller.script(Stall("before"))
    result = cli("pay", f"{seller.url}/data", "--timeout", "1")
    assert (result.code, "ReadTimeout" in result.err) == (4, True)


def test_what_is_free_costs_nothing(cli, seller):
    assert cli("pay", f"{seller.url}/free") == (0, '{"data":"free"}', "")
    assert cli("pay", f"{seller.url}/missing").code == 1
