"""An EVM payment header that a user gives to `status`, to a question for the chain."""

from typing import Any

from fuzz.cases import as_header, as_output
from guard402.chain.payment_lookup import read_reference
from guard402.chain.status import Inquiry, status_of
from guard402.model.assets import AssetTable
from guard402.model.chain_evidence import Reading
from guard402.schemes.evm.answers import is_word
from guard402.schemes.evm.permit2.contracts import EXACT, SPENDERS, UPTO
from tests.shop import OTHER_PAYEE as PAYER
from tests.shop import PAYEE, USDC, option, permit2_option, upto_option

SOURCES = ("chain/payment_lookup.py", "schemes/evm/permit2/contracts.py", "model/option.py")

_ASSETS = AssetTable()


def seeds() -> list[dict[str, Any]]:
    permit2 = {"from": PAYER, "nonce": str(2**255), "deadline": "1750000300"}
    permit2 |= {"permitted": {"token": USDC, "amount": "10000"}, "witness": {"to": PAYEE}}
    eip3009 = {"from": PAYER, "to": PAYEE, "value": "10000", "nonce": "0x" + "5" * 64}
    payments = [
        (permit2_option(), {"permit2Authorization": permit2 | {"spender": SPENDERS[EXACT]}}),
        (upto_option(), {"permit2Authorization": permit2 | {"spender": SPENDERS[UPTO]}}),
        (option(), {"authorization": eip3009 | {"validBefore": "1750000300"}}),
    ]
    return [{"header": {"accepted": terms, "payload": payload}} for terms, payload in payments]


def run(case: dict[str, Any]) -> str:
    reference = read_reference(as_header(case.get("header")), None, None, None, None, None)
    if reference.nonce is None:
        return "no nonce"
    assert is_word(reference.nonce)
    question = reference.question(_ASSETS, ())
    unused = Reading("scripted", 1, 1_750_000_000, used=False)
    as_output(status_of(Inquiry(question, (unused, unused))))
    return question.scheme or "usual"
