"""Asks for the logs that may stand for a Permit2 nonce: transfers, and the owner's cancellation."""

from guard402.io.jsonrpc import Rpc
from guard402.model.chain_evidence import NonceEvent, Question
from guard402.schemes.evm import answers
from guard402.schemes.evm.permit2.contracts import PERMIT2
from guard402.schemes.evm.permit2.state import word_and_bit
from guard402.schemes.evm.queries import get_logs

INVALIDATED = "0x3704902f963766a4e561bbaab6e6cdc1b1dd12f6e9e99648da8843b3f46b918d"


def may_be_ours(question: Question, payer: str, payee: str, amount: int) -> bool:
    """Only the ledger knows every payee that was signed for under the nonce."""
    is_signed = question.terms_source != "ledger" or any(payee == to for _, to in question.terms)
    # Anybody can log a transfer of nothing in the payer's name, but no proxy makes one.
    return payer == str(question.payer).lower() and is_signed and amount > 0


def transactions_that_may_pay(rpc: Rpc, question: Question, first: int, last: int) -> list[str]:
    topics = [answers.TRANSFER, answers.as_word(str(question.payer))]
    logs = get_logs(rpc, question.assets[0], topics, first, last)
    hashes = [
        answers.place(log.raw)[0]
        for log in answers.token_logs(logs, question)
        if log.topic == answers.TRANSFER and may_be_ours(question, log.owner, log.payee, log.amount)
    ]
    return list(dict.fromkeys(hashes))


def invalidation(rpc: Rpc, question: Question, block: int) -> NonceEvent | None:
    """The owner's call to set the nonce's bit. It is logged even if the bit was set already."""
    topics = [INVALIDATED, answers.as_word(str(question.payer))]
    word, bit = word_and_bit(str(question.nonce))
    logs = get_logs(rpc, PERMIT2, topics, block, block)
    for log in answers.logs_of(logs, [PERMIT2]):
        data = str(log.get("data")).lower()
        mask = f"0x{data[66:]}"
        is_ours = str(log.get("topics")).lower() == str(topics) and data[:66] == f"0x{word:064x}"
        if is_ours and answers.is_word(mask) and int(mask, 16) & bit:
            event = NonceEvent("canceled", *answers.place(log))
            if event.block == block:
                return event
    return None
