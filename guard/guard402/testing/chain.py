"""A sandbox seller's charges, and a pretend EVM node that shows them to guard402's readers."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import httpx

from guard402.model.assets import Asset
from guard402.model.chain_evidence import MIN_CONFIRMATIONS
from guard402.model.json_form import Json, JsonForm
from guard402.model.networks import chain_id
from guard402.schemes.evm import queries
from guard402.schemes.evm.answers import TRANSFER, USED, as_word
from guard402.schemes.evm.permit2.contracts import SPENDERS, UPTO
from guard402.schemes.evm.permit2.state import word_and_bit

_AMPLE_DOLLARS = 1_000_000
_UPTO_SETTLE = "0xff11e7b4"


@dataclass(frozen=True, slots=True)
class Charge(JsonForm):
    """A payment that the sandbox seller accepted. No money moved.

    Attributes:
        url: The URL that was paid for.
        usd: What it was charged, in dollars.
        payer: The address that signed.
        pay_to: The address that was paid.
        nonce: The nonce of the signed authorization.
        transaction: The made-up transaction hash in the receipt.
    """

    url: str
    usd: Decimal
    payer: str
    pay_to: str
    nonce: str
    transaction: str


class PretendChain:
    """Each charge has a block of its own, with enough empty ones after it to make it final."""

    def __init__(self, asset: Asset, charges: Sequence[Charge], *, is_metered: bool) -> None:
        self._asset, self._charges, self._is_metered = asset, charges, is_metered

    def answer(self, request: httpx.Request) -> httpx.Response:
        try:
            asked = json.loads(request.content)
            replies = [*map(self._reply, asked)] if isinstance(asked, list) else self._reply(asked)
        except (ValueError, LookupError, TypeError, AttributeError):
            return httpx.Response(400, text="That is not a JSON-RPC call that guard402 makes.")
        return httpx.Response(200, json=replies)

    def _reply(self, call: Json) -> Json:
        reply = {"jsonrpc": "2.0", "id": call["id"]}
        try:
            return reply | {"result": self._result(call["method"], call.get("params", []))}
        except NotImplementedError:
            return reply | {"error": {"code": -32601, "message": "The sandbox does not serve it."}}

    def _result(self, method: str, params: list[Any]) -> Any:
        match method, params:
            case "eth_chainId", []:
                return hex(chain_id(self._asset.network))
            case "eth_getBlockByNumber", [tag, _]:
                return {"number": hex(self._number(tag)), "timestamp": hex(int(time.time()))}
            case "eth_getCode", _:
                return "0x"  # Every wallet is a plain key.
            case "eth_call", [call, tag]:
                return as_word(hex(self._returned(call["data"].lower(), self._number(tag))))
            case "eth_getLogs", [query]:
                # Its readers match each log themselves, so only the range of blocks is applied.
                mined = self._mined(self._number(query["toBlock"]))
                first = self._number(query["fromBlock"])
                return [log for n, charge in mined if n >= first for log in self._logs(n, charge)]
            case "eth_getTransactionReceipt" | "eth_getTransactionByHash", [hash_]:
                mined = self._mined(self._number("latest"))
                found = (self._transaction(n, c) for n, c in mined if c.transaction == hash_)
                return next(found, None)
        raise NotImplementedError

    def _number(self, tag: str) -> int:
        head = (len(self._charges) + 1) * MIN_CONFIRMATIONS - 1
        return head if tag == "latest" else int(tag, 16)

    def _mined(self, last_block: int) -> Iterator[tuple[int, Charge]]:
        """Yields each charge up to that block, with its block's number."""
        blocks = range(MIN_CONFIRMATIONS, last_block + 1, MIN_CONFIRMATIONS)
        return zip(blocks, self._charges, strict=False)

    def _returned(self, data: str, block: int) -> int:
        selector, owner, argument = data[:10], f"0x{data[34:74]}", f"0x{data[74:]}"
        if selector in (queries.BALANCE_OF, queries.ALLOWANCE):
            return int(_AMPLE_DOLLARS * 10**self._asset.decimals)
        used = [charge.nonce for _, charge in self._mined(block) if charge.payer.lower() == owner]
        if selector == queries.AUTHORIZATION_STATE:
            return int(not self._is_metered and argument in used)
        if selector == queries.NONCE_BITMAP:
            bits = map(word_and_bit, used if self._is_metered else ())
            return sum(bit for word, bit in bits if word == int(argument, 16))
        raise NotImplementedError

    def _transaction(self, block: int, charge: Charge) -> Json:
        """One object with the fields of both a transaction and its receipt."""
        to, data = self._asset.address, "0x"
        if self._is_metered:
            # The zeros stand for the ceiling and the deadline, which no reader looks at.
            arguments = to, "0", charge.nonce, "0", self._value(charge), charge.payer, charge.pay_to
            to, data = SPENDERS[UPTO], queries.calldata(_UPTO_SETTLE, arguments)
        receipt = _place(block, charge) | {"status": "0x1", "logs": self._logs(block, charge)}
        return receipt | {"hash": charge.transaction, "to": to, "input": data}

    def _logs(self, block: int, charge: Charge) -> list[Json]:
        log, payer = _place(block, charge) | {"address": self._asset.address}, as_word(charge.payer)
        used = {"topics": [USED, payer, charge.nonce], "data": "0x"}
        moved = {"topics": [TRANSFER, payer, as_word(charge.pay_to)], "data": self._value(charge)}
        return [log | moved] if self._is_metered else [log | used, log | moved]

    def _value(self, charge: Charge) -> str:
        return as_word(hex(int(charge.usd.scaleb(self._asset.decimals))))


def _place(block: int, charge: Charge) -> Json:
    return {"transactionHash": charge.transaction, "blockNumber": hex(block)}
