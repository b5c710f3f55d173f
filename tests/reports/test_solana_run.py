"""A run paid through the official Solana seller, from the first payment to its report."""

import httpx
import pytest
from solders.keypair import Keypair

from guard402 import Guard, payment_of
from tests.rig.faults import Fault
from tests.rig.solana import PYUSD
from tests.rig.solana_buying import solana_guard, solana_shop  # noqa: F401
from tests.shop import URL

# ruff: noqa: F811


def test_a_run_holds_exactly_with_every_bound_step_anchored(
    solana, solana_buyer, make_solana_seller, solana_guard
):
    run = solana_guard(solana.rpc_url).run("job-7")
    client = run.wrap(httpx.Client(verify=False))
    v2, v1 = make_solana_seller(), make_solana_seller(version=1, asset=PYUSD, price="0.02")
    own_memo = make_solana_seller(extra={"memo": "m" * 256}, price="0.04")
    for task, seller in (("search", v2), ("fetch", v1), ("order", own_memo)):
        with run.task(task):
            client.get(f"{seller.url}/data").raise_for_status()
    v2.script(Fault.LOSE_ANSWER)
    with run.task("lost"), pytest.raises(httpx.TransportError):
        client.get(f"{v2.url}/data?lost")  # No receipt names this one's transaction.
    client.get(f"{v2.url}/data").raise_for_status()

    assert solana.balance(solana_buyer.address) == 100_000_000 - 70_000
    assert solana.balance(solana_buyer.address, PYUSD) == 100_000_000 - 20_000
    report = run.reconcile()
    assert (report.result, report.outcome) == ("HOLDS EXACTLY", "passed")
    tasks = report.to_json()["tasks"]
    anchored = {task["task_key"] for task in tasks if task["SETTLEMENT-ANCHORED"]}
    assert anchored == {"search", "fetch", "lost"}
    assert (report.anchored_steps, report.submitted_steps) == (3, 5)


@pytest.mark.parametrize("clear", [True, False])
@pytest.mark.parametrize("in_file", [True, False])
def test_the_config_chooses_the_clear_memo(
    solana_buyer, solana_shop, home, monkeypatch, in_file, clear
):
    home.mkdir(exist_ok=True)
    lines = ["clear_memo = true"] * clear + ['solana_key_file = "id.json"'] * in_file
    (home / "config.toml").write_text("\n".join(lines))
    if in_file:
        (home / "id.json").write_text(Keypair.from_base58_string(solana_buyer.key).to_json())
    else:
        monkeypatch.setenv("GUARD402_SOLANA_KEY", solana_buyer.key)
    with Guard.from_config() as guard, guard.run("job-7").task("search"):
        memo = payment_of(solana_shop.client(guard.run("job-7")).get(URL)).memo
    assert memo.startswith("subset-s:")
    assert memo.startswith("subset-s:job-7:search:") == clear
