import subprocess
import sys

import pytest

NOT_FOR_A_FIRST_PAYMENT = (
    *("guard402.chain.asking", "guard402.schemes.evm.reader", "guard402.schemes.solana.reader"),
    *("guard402.chain.resolver", "guard402.chain.balances", "guard402.chain.payment_lookup"),
    *("guard402.reports.usage", "guard402.opinions.collector", "guard402.facade.reconciliation"),
    *("guard402.alerts.sinks", "guard402.alerts.sender"),
    *("guard402.opinions.services", "guard402.sellers", "guard402.reports"),
    *("typer", "rich", "solders", "eth_account"),
)
# httpx loads rich for its own command line, if it finds click too.
SCRIPT = """
import sys
sys.modules["httpx._main"] = None
from guard402 import EvmSigner, Guard
from tests.shop import URL, Shop
signers = [EvmSigner.from_key("11" * 32)]
with {guard} as guard:
    assert Shop().client(guard).get(URL).text == "content"
print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("guard", "unneeded"),
    [
        ("Guard(signers)", ["guard402.opinions.settings", "guard402.io.jsonrpc"]),
        ("Guard(signers, rpc={'base': 'http://127.0.0.1:9'})", []),
        ("Guard.from_config(signers=signers)", []),
    ],
)
def test_a_paid_call_loads_only_what_it_needs(guard, unneeded):
    command = [sys.executable, "-c", SCRIPT.format(guard=guard)]
    loaded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "guard402.purchase.flow" in loaded
    assert [name for name in (*NOT_FOR_A_FIRST_PAYMENT, *unneeded) if name in loaded] == []
