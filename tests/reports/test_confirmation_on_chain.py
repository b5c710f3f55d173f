"""Records of EVM payments, true and false, against a real token contract."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal
from secrets import token_hex

import pytest

from guard402 import reconcile, verify_report
from tests.chain import fixtures
from tests.chain.fixtures import cash, send_unanswered
from tests.records import record
from tests.rig.evm import ADMIN, calldata
from tests.shop import URL

relay, two_rpcs = fixtures.relay, fixtures.two_rpcs
STRANGER = "0x" + "5" * 40


@pytest.fixture
def pay(make_guard, buyer, shop, evm):
    """Pays a cent, and gives the settlement that says so."""
    guard = make_guard(buyer.key)

    def paid(submit=cash):
        _, header = send_unanswered(guard, shop, f"{URL}?{token_hex(4)}")
        terms = {"network": "base", "asset": evm.asset, "payer": buyer.address, "amount": 10_000}
        return terms | {"pay_to": guard.payments()[-1].pay_to, "transaction": submit(evm, header)}

    return paid


@pytest.fixture
def made_up(pay):
    return pay() | {"amount": 200_000_000, "transaction": f"0x{token_hex(32)}"}


def balanced(*settlements, **fields):
    steps = [{"id": str(n), "settlement": s} | fields for n, s in enumerate(settlements)]
    total = sum(Decimal(s["amount"]) for s in settlements) / 10**6
    return record(*steps, declared_total={"USDC": str(total)})


@pytest.fixture
def check(make_guard, two_rpcs):
    """Gives the outcome, and then each payment's check as "status: why"."""

    def run(*settlements, rpc=two_rpcs, **fields):
        guard = make_guard(rpc=rpc)
        report = reconcile(balanced(*settlements, **fields), guard).to_json()
        graded = [step["settlement"] for step in report["steps"]]
        assert {settlement["status"] for settlement in graded} == {"UNVERIFIED"}
        checks = ("{status}: {why}".format_map(s["chain_check"]).strip(": ") for s in graded)
        return [report["outcome"], *checks]

    return run


@pytest.fixture
def command(cli, home, tmp_path):
    def run(document, urls, *options):
        home.mkdir(exist_ok=True)
        (home / "config.toml").write_text(f"rpc.base = {json.dumps(urls)}" if urls else "")
        (tmp_path / "record.json").write_text(json.dumps(document))
        return cli("reconcile", tmp_path / "record.json", *options)

    return run


def test_a_made_up_payment_does_not_hold(pay, made_up, command, two_rpcs, tmp_path):
    document = balanced(pay(), made_up)
    said = "The chain confirmed 1 of 2 payments. Contradicted: 1."
    shown = command(document, two_rpcs["base"], "--html", tmp_path / "page.html")
    _, headline, confirmed, *_ = shown.out.splitlines()
    assert (shown.code, confirmed) == (1, said) and "DOES NOT HOLD" in shown.out
    assert headline == "Failed: the chain contradicts 1 payment."
    assert re.findall("<p[^>]*>([^<]*)", (tmp_path / "page.html").read_text("utf-8"))[0] == said
    signed = command(document, two_rpcs["base"], "--sign").json
    assert signed["result"] == "DOES NOT HOLD"
    assert signed["factors"]["F6"]["result"] == "HOLDS EXACTLY"
    assert signed["chain_check"]["confirmed"] == 1 and verify_report(signed).valid


def test_with_no_rpc_the_report_says_that_nothing_was_confirmed(made_up, command):
    shown = command(balanced(made_up), None)
    said = "The chain confirmed 0 of 1 payment. Not checked: 1. No RPC is set for base"
    assert shown.code == 0 and shown.out.splitlines()[2].startswith(said)
    summary = command(balanced(made_up), None, "--json").json["chain_check"]
    assert (summary["confirmed"], summary["networks_without_rpc"]) == (0, ["eip155:8453"])


def test_a_true_payment_is_confirmed_however_it_is_spelt(pay, check, evm):
    loud, bare = pay(), pay()
    loud |= {name: "0x" + loud[name][2:].upper() for name in ("transaction", "payer", "asset")}
    bare["transaction"] = bare["transaction"][2:]
    for urls in ([evm.rpc_url], [evm.rpc_url, f"{evm.rpc_url}/?second"]):
        assert check(loud, bare, rpc={"base": urls}) == ["passed", "confirmed", "confirmed"]


@pytest.mark.parametrize(
    ("field", "lie", "word"),
    [
        ("amount", 10_001, "amount"),
        ("pay_to", STRANGER, "payee"),
        ("payer", STRANGER, "payer"),
        ("asset", STRANGER, "token"),
    ],
)
def test_a_real_transaction_on_other_terms_fails(pay, check, field, lie, word):
    outcome, found = check(pay() | {field: lie})
    assert outcome == "failed" and found.startswith(f"contradicted: on the chain, the {word} is")


def test_a_reverted_transaction_fails(pay, check, evm):
    data = calldata("transfer(address,uint256)", STRANGER, 10**18)
    call = {"from": ADMIN, "to": evm.asset, "data": data, "gas": hex(100_000)}
    reverted = evm.rpc("eth_sendTransactionSync", call)["transactionHash"]
    claim = pay() | {"transaction": reverted}
    assert check(claim) == ["failed", "contradicted: the transaction failed"]


def test_steps_may_share_a_batch_but_not_a_transfer(pay, check, evm, relay):
    first, second = pay(), pay()
    shouted = first | {"transaction": first["transaction"].upper()}
    outcome, *found = check(first, shouted)
    assert outcome == "failed" and all("claims the same transfer" in why for why in found)
    one, other = (evm.rpc("eth_getTransactionReceipt", s["transaction"]) for s in (first, second))
    batch = one | {"logs": one["logs"] + other["logs"]}
    relay.answer_to("eth_getTransactionReceipt", {"result": batch})
    batching = {"base": [relay.url, relay.origin]}
    assert check(first, first, rpc=batching) == ["passed", "confirmed", "confirmed"]
    assert check(first, first, first, rpc=batching)[0] == "failed"


def test_a_step_may_not_state_more_than_its_settlement(pay, check):
    assert check(pay(), amount="0.01", currency="USD")[1] == "confirmed"
    said = "contradicted: the step says 200.00 USDC, and its settlement 0.01 USDC"
    assert check(pay(), amount="200", currency="USDC")[1] == said


@pytest.mark.parametrize("gap", [{"transaction": None}, {"transaction": "0x12"}, {"payer": "me"}])
def test_a_payment_that_cannot_be_looked_up_is_undetermined(pay, check, gap):
    assert check(pay() | gap)[0] == "undetermined"


def test_one_rpc_cannot_fail_a_payment(pay, made_up, check, relay, evm):
    wrong = pay() | {"amount": 1}
    assert check(made_up, wrong, rpc={"base": evm.rpc_url})[0] == "undetermined"
    relay.answer_to("eth_chainId", {"result": "0x1"})
    assert check(made_up, wrong)[0] == "undetermined"


def test_one_rpc_s_false_receipt_neither_fails_nor_confirms(pay, check, relay, evm):
    claim = pay()
    receipt = evm.rpc("eth_getTransactionReceipt", claim["transaction"])
    relay.answer_to("eth_getTransactionReceipt", {"result": receipt | {"status": "0x0"}})
    assert check(claim)[0] == "undetermined"


def test_two_rpcs_that_pruned_a_receipt_do_not_fail_it(pay, check, relay, evm):
    claim = pay()
    evm.mine(256 - 9)  # Its block is now the first that is sampled.
    relay.answer_to("eth_getTransactionReceipt", {"result": None})
    assert check(claim) == ["passed", "confirmed"]
    outcome, found = check(claim, rpc={"base": [relay.url, relay.origin]})
    assert outcome == "undetermined" and "history may not reach" in found


def test_a_payment_of_a_moment_ago_is_not_failed(pay, made_up, check, evm):
    outcome, found = check(pay(lambda evm, header: evm.submit(header)))
    assert outcome == "passed" and found.startswith("pending")
    now = datetime.fromtimestamp(evm.now(), UTC).isoformat()
    assert check(made_up, started_at=now)[0] == "undetermined"
    evm.warp(121)
    assert check(made_up, started_at=now)[0] == "failed"
