"""What nodes answer of a Permit2 payment, to a verdict, and of an allowance.

A case has the form of those in rpc_answers.py.
"""

from typing import Any

from fuzz.cases import as_output
from fuzz.targets.permit2_calldata import NONCE, calldata
from fuzz.targets.rpc_answers import HASH, NOW, TOKENS, evm_log, evm_results, scripted_rpcs
from guard402.chain.rpcs import outcome_of
from guard402.chain.status import status_of
from guard402.model.chain_evidence import Question
from guard402.model.networks import BASE
from guard402.schemes.evm.answers import TRANSFER, as_word
from guard402.schemes.evm.permit2.contracts import PERMIT2, SPENDERS, UPTO
from guard402.schemes.evm.permit2.logs import INVALIDATED
from guard402.schemes.evm.permit2.schemes import Permit2Allowance
from tests.shop import OTHER_PAYEE as PAYER
from tests.shop import PAYEE, USDC

SOURCES = ("schemes/evm/permit2/*.py", "schemes/evm/answers.py", "schemes/evm/logs.py")

_SET, _CLEAR = "0x" + "f" * 64, as_word("0")


def seeds() -> list[dict[str, Any]]:
    transfer = evm_log(TRANSFER, as_word(PAYEE))
    word = as_word(NONCE[:-2])
    invalidation = transfer | {"address": PERMIT2, "data": word + _SET[2:]}
    invalidation["topics"] = [INVALIDATED, as_word(PAYER)]
    call = {"hash": HASH, "to": SPENDERS[UPTO], "input": calldata("0xff11e7b4")}
    [receipt] = evm_results()["eth_getTransactionReceipt"]
    direct = evm_results() | {
        "eth_call": [_SET],
        "eth_getLogs": [[transfer]],
        "eth_getTransactionReceipt": [receipt | {"to": call["to"], "logs": [transfer]}],
        "eth_getTransactionByHash": [call],
    }
    wrapped = direct | {
        "eth_call": [_SET, _SET, _CLEAR],
        "eth_getLogs": [[transfer], []],
        "eth_getTransactionByHash": [call | {"to": PAYEE}],
    }
    asked = [
        *((ask, direct) for ask in ("hash", "hinted", "payment", "allowance")),
        ("hinted", wrapped),
        ("hinted", wrapped | {"eth_getLogs": [[], [invalidation]]}),
        ("payment", direct | {"eth_call": [_CLEAR]}),
    ]
    return [{"ask": ask, "results": results, "other": {}} for ask, results in asked]


def run(case: dict[str, Any]) -> str:
    ask = case.get("ask")
    with scripted_rpcs(BASE, case) as rpcs:
        if ask == "allowance":
            assert Permit2Allowance().read(rpcs, PAYER, TOKENS[BASE], [NONCE]).used <= {NONCE}
            return "allowance"
        known: dict[str, Any] = {"transaction": None if ask == "payment" else HASH}
        if ask != "hash":
            known |= {"payer": PAYER, "nonce": NONCE, "signed_at": NOW, "valid_before": NOW + 300}
            known |= {"terms": ((500_000, PAYEE),), "terms_source": "ledger", "scheme": UPTO}
        inquiry = rpcs.inquire(Question(BASE, (USDC,), **known))
    as_output(status_of(inquiry))
    if ask != "hash" and outcome_of(inquiry).amount is not None:
        assert [transfer.nonce for transfer in inquiry.transfers] == [NONCE]
    return inquiry.verdict.reason
