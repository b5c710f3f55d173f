"""What one EVM node says of an EIP-3009 payment."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from guard402.io.jsonrpc import Rpc, RpcError
from guard402.model.chain_evidence import Mined, NonceEvent, Question, Reading
from guard402.model.encoding import object_at, text_at
from guard402.schemes.evm import answers
from guard402.schemes.evm.logs import LogSearch
from guard402.schemes.evm.permit2.contracts import scheme_of
from guard402.schemes.evm.permit2.settlements import direct_settlement
from guard402.schemes.evm.queries import AUTHORIZATION_STATE, contract_call, get_logs, latest_block
from guard402.schemes.evm.queries import balances as balances
from guard402.schemes.evm.queries import complete_question as complete_question
from guard402.schemes.evm.verdict import judge as judge


def read(rpc: Rpc, question: Question) -> Iterator[Reading]:
    """Yields what one node shows of a payment.

    Each reading adds to the one before, so a later failure cannot hide a used nonce.
    """
    head = latest_block(rpc, question.network)
    reading = Reading(rpc.name, head.number, head.time)
    if question.nonce is None:
        yield reading._replace(mined=_mined(rpc, question))
        return
    reading = reading._replace(used=_is_used(rpc, question, head.number))
    yield reading
    if not reading.used:
        return
    page, is_used_at = partial(_event_in, rpc, question), partial(_is_used, rpc, question)
    if hinted := _follow_hint(rpc, question, reading):
        yield hinted
    elif event := LogSearch(rpc, question, head, page, is_used_at).find():
        yield reading._replace(event=event)
        if proven := _proven(rpc, question, reading, event.transaction):
            yield proven


def _is_used(rpc: Rpc, question: Question, block: int) -> bool:
    arguments = str(question.payer), str(question.nonce)
    # The call names its block. Behind a load balancer, "latest" may be an older block than the one
    # whose time we read.
    [result] = rpc.batch([contract_call(question.assets[0], AUTHORIZATION_STATE, arguments, block)])
    return answers.returned_number(result) != 0


def _mined(rpc: Rpc, question: Question) -> Mined | None:
    """A transaction that is known only by its hash, and so may hold a payment of any scheme."""
    receipt = _receipt(rpc, str(question.transaction))
    if not receipt:
        return None
    mined = answers.mined(receipt, question)
    if not scheme_of(text_at(receipt, "to")):
        return mined
    call = rpc.call("eth_getTransactionByHash", mined.transaction)
    return direct_settlement(mined, call) or mined


def _event_in(rpc: Rpc, question: Question, first: int, last: int) -> NonceEvent | None:
    payer = answers.as_word(str(question.payer))
    topics = [[answers.USED, answers.CANCELED], payer, question.nonce]
    return answers.nonce_event(get_logs(rpc, question.assets[0], topics, first, last), question)


def _follow_hint(rpc: Rpc, question: Question, reading: Reading) -> Reading | None:
    """Tries the hash that the seller gave. If its receipt has our nonce, no search is needed."""
    if answers.is_word(question.transaction):
        with suppress(RpcError):
            return _proven(rpc, question, reading, str(question.transaction))
    return None


def _proven(rpc: Rpc, question: Question, reading: Reading, transaction: str) -> Reading | None:
    receipt = _receipt(rpc, transaction)
    event = answers.nonce_event(receipt.get("logs"), question) if receipt else None
    return reading._replace(event=event, mined=answers.mined(receipt, question)) if event else None


def _receipt(rpc: Rpc, transaction: str) -> dict[str, Any]:
    return object_at(rpc.call("eth_getTransactionReceipt", transaction))
