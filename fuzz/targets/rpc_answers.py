"""What EVM and Solana nodes answer, to a verdict, a balance or the evidence for a report.

A case lists each method's results in turn, and the last one repeats. `patches` changes a Solana
message before it is signed, since a transaction with a broken signature gets no further.
"""

import base64
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from solders.hash import Hash
from solders.keypair import Keypair
from solders.message import to_bytes_versioned

from fuzz.cases import as_bytes, as_output
from guard402.chain.rpcs import Rpcs, outcome_of
from guard402.chain.status import status_of
from guard402.io.http import Posted
from guard402.io.jsonrpc import Node, RpcError
from guard402.io.rate_limits import Pace
from guard402.model.assets import AssetTable
from guard402.model.chain_evidence import Question
from guard402.model.errors import GuardError
from guard402.model.networks import BASE, SOLANA_MAINNET
from guard402.reports.reconcile import evm_transfers, solana_transfers
from guard402.reports.reconcile.reading import read_transactions
from guard402.schemes.evm.answers import CANCELED, TRANSFER, USED, as_word
from guard402.schemes.solana.compute import budget_for
from guard402.schemes.solana.reader import has_account, latest_blockhash
from guard402.schemes.solana.transaction import decode_transaction, transfer_in, transfer_message
from tests.shop import OTHER_PAYEE as PAYER
from tests.shop import PAYEE, USDC

SOURCES = ("schemes/*/*.py", "io/jsonrpc.py", "reports/reconcile/solana_transfers.py")
CALLS = 60  # stands in for the deadline, which is all that ends an endless list of pages

NOW, HASH, _NONCE = 1_750_000_000, "0x" + "7" * 64, "0x" + "5" * 64
_FEE_PAYER, _PAYER, _PAYEE = (Keypair.from_seed(bytes([n]) * 32) for n in range(3))
TOKENS = {asset.network: asset for asset in AssetTable() if asset.symbol == "USDC"}
_MINT = TOKENS[SOLANA_MAINNET].address
_MESSAGE = transfer_message(
    TOKENS[SOLANA_MAINNET],
    10_000,
    payer=str(_PAYER.pubkey()),
    payee=str(_PAYEE.pubkey()),
    fee_payer=str(_FEE_PAYER.pubkey()),
    memo="memo",
    blockhash=Hash.default(),
    budget=budget_for(""),
)


def seeds() -> list[dict[str, Any]]:
    evm, solana = evm_results(), _solana_results()
    unused = {"eth_call": [as_word("0")]}
    canceled = {
        "eth_getLogs": [[], [evm_log(CANCELED, _NONCE)]],
        "eth_getTransactionReceipt": [None],
    }
    absent = {"getTransaction": [None], "getSignaturesForAddress": [[]]}
    asked = [
        *(("evm", ask, evm) for ask in ("hash", "payment", "hinted", "balance")),
        *(("evm", "payment", evm | change) for change in (unused, canceled)),
        *(("solana", ask, solana) for ask in ("hash", "payment", "hinted", "balance", "signing")),
        *(("solana", ask, solana | absent) for ask in ("payment", "report")),
        ("solana", "report", solana),
    ]
    extras = {"patches": "", "envelope": {"jsonrpc": "2.0", "error": None}, "other": {}}
    return [{"chain": c, "ask": ask, "results": results, **extras} for c, ask, results in asked]


def evm_log(topic: str, subject: str) -> dict[str, Any]:
    place = {"transactionHash": HASH, "blockNumber": "0x100", "removed": False}
    topics = [topic, as_word(PAYER), subject]
    return {"address": USDC, "topics": topics, "data": as_word("2710"), **place}


def evm_results() -> dict[str, list[Any]]:
    logs = [evm_log(USED, _NONCE), evm_log(TRANSFER, as_word(PAYEE))]
    receipt = {"transactionHash": HASH, "blockNumber": "0x100", "status": "0x1", "logs": logs}
    blocks = [{"number": "0x9000", "timestamp": hex(NOW + ahead)} for ahead in (900, 400, 0)]
    return {
        "eth_chainId": ["0x2105"],
        "eth_getBlockByNumber": blocks,
        "eth_call": [as_word("1")],
        "eth_getLogs": [logs[:1]],
        "eth_getTransactionReceipt": [receipt],
    }


def _solana_results() -> dict[str, list[Any]]:
    accounts = _MESSAGE.instructions[2].accounts
    owners = {accounts[0]: _PAYER, accounts[2]: _PAYEE}
    held = [{"accountIndex": n, "mint": _MINT, "owner": str(o.pubkey())} for n, o in owners.items()]
    program = _MESSAGE.instructions[2].program_id_index
    inner = {"programIdIndex": program, "accounts": list(owners), "data": "3Dc8EpW7Kr3R"}
    meta = {
        "err": None,
        "preTokenBalances": held[:1],
        "postTokenBalances": held,
        "innerInstructions": [{"instructions": [inner]}],
        "loadedAddresses": {"writable": [], "readonly": [_MINT]},
    }
    entry = {"signature": "<id>", "slot": 50, "blockTime": NOW, "memo": "[4] memo"}
    return {
        "getGenesisHash": [SOLANA_MAINNET.partition(":")[2] + "pKuc147dw2N9d"],
        "getSlot": [99],
        "getBlockTime": [NOW + 900],
        "getFirstAvailableBlock": [0],
        "getLatestBlockhash": [{"value": {"blockhash": _MINT}}],
        "isBlockhashValid": [{"context": {"slot": 99}, "value": False}],
        "getAccountInfo": [{"value": {"data": ["AQID" * 55, "base64"]}}],
        "getSignaturesForAddress": [[entry], []],
        "getSignatureStatuses": [{"value": [None]}],
        "getTransaction": [{"slot": 50, "transaction": ["<transaction>", "base64"], "meta": meta}],
    }


def _signed(patches: bytes) -> tuple[str, str]:
    """The transaction's id, and itself in base64. A patch is two bytes of offset and a value."""
    message = bytearray(to_bytes_versioned(_MESSAGE))
    for at in range(0, len(patches) - 2, 3):
        message[int.from_bytes(patches[at : at + 2]) % len(message)] = patches[at + 2]
    signatures = [key.sign_message(bytes(message)) for key in (_FEE_PAYER, _PAYER)]
    wire = b"\x02" + b"".join(map(bytes, signatures)) + message
    return str(signatures[0]), base64.b64encode(wire).decode()


_OURS = transfer_in(decode_transaction(_signed(b"")[1]))


class NoPace(Pace):
    def note_limited(self, asked: float) -> None:
        """A scripted rate limit is not waited for."""


class ScriptedNode(Node):
    def __init__(self, results: Any, envelope: Any, signed: tuple[str, str]) -> None:
        super().__init__("scripted", "")
        self._results, self._envelope, self._signed = results, envelope, signed
        self.pace = NoPace()
        self._asked: Counter[str] = Counter()

    def post(self, document: Any, seconds: float) -> Posted:
        if self._asked.total() > CALLS:
            raise RpcError("it timed out")
        is_batch = isinstance(document, list)
        body = as_bytes(list(map(self._answer, document)) if is_batch else self._answer(document))
        for mark, text in zip((b"<id>", b"<transaction>"), self._signed, strict=True):
            body = body.replace(mark, text.encode(), 100)
        # A large answer is for trying size, and 60 of them would only be slow.
        self._asked["large"] += len(body) // 50_000
        return Posted(200, body)

    def _answer(self, call: dict[str, Any]) -> Any:
        turn = self._asked[call["method"]]
        self._asked[call["method"]] += 1
        results = self._results.get(call["method"])
        if not isinstance(self._envelope, dict):
            return self._envelope
        if not (isinstance(results, list) and results):
            return {"id": call["id"], "error": {"code": results}}
        return {"id": call["id"], "result": results[min(turn, len(results) - 1)]} | self._envelope


@contextmanager
def scripted_rpcs(
    network: str, case: dict[str, Any], signed: tuple[str, str] = ("", "")
) -> Iterator[Rpcs]:
    """Two nodes that give the case's `results`. The second has `other` in place of some."""
    first, other = (r if isinstance(r, dict) else {} for r in map(case.get, ("results", "other")))
    rpcs, envelope = Rpcs(None), case.get("envelope", {})
    rpcs._nodes[network] = [ScriptedNode(r, envelope, signed) for r in (first, first | other)]
    with raising_from_threads():
        yield rpcs


@contextmanager
def raising_from_threads() -> Iterator[None]:
    """Nodes are read on threads, where an exception would pass for a timeout."""
    escaped: list[Any] = []
    before, threading.excepthook = threading.excepthook, escaped.append
    try:
        yield
    finally:
        threading.excepthook = before
        if escaped:
            raise escaped[0].exc_value


def run(case: dict[str, Any]) -> str:
    network = BASE if case.get("chain") == "evm" else SOLANA_MAINNET
    signed = _signed(str(case.get("patches", "")).encode(errors="backslashreplace"))
    with scripted_rpcs(network, case, signed) as rpcs:
        return _ask(rpcs, network, str(case.get("ask")), HASH if network == BASE else signed[0])


def _ask(rpcs: Rpcs, network: str, ask: str, transaction: str) -> str:
    on_evm = network == BASE
    if ask == "balance":
        rpcs.balances(PAYER if on_evm else str(_PAYER.pubkey()), [TOKENS[network]])
        return "balance"
    if ask == "signing" and not on_evm:
        with suppress(GuardError):
            rpcs.first_answer(network, lambda rpc: has_account(rpc, network, _MINT))
        rpcs.first_answer(network, lambda rpc: latest_blockhash(rpc, network))
        return "blockhash"
    if ask == "report":
        reader = partial(solana_transfers.read, network)
        if on_evm:
            reader = partial(evm_transfers.read, network, (TOKENS[network].address,))
        lookups = read_transactions(rpcs.nodes(network), reader, [transaction], 2, int)
        return type(lookups[transaction][0]).__name__
    known: dict[str, Any] = {"transaction": None if ask == "payment" else transaction}
    if ask != "hash":
        known |= {"signed_at": NOW, "valid_before": NOW + 300}
        known |= {"payer": PAYER, "nonce": _NONCE} if on_evm else {"signed": _OURS}
        known |= {"terms": ((10_000, PAYEE if on_evm else str(_PAYEE.pubkey())),)}
    inquiry = rpcs.inquire(Question(network, (TOKENS[network].address,), **known))
    as_output(status_of(inquiry))
    outcome_of(inquiry)
    return inquiry.verdict.reason
