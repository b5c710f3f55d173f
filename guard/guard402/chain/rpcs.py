"""The user's RPCs, behind the purchase flow's `Chain` port.

Most payments ask the chain nothing, so the code that reads it is imported by the first question.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from guard402.chain.settings import RpcSetting, source_name, urls_by_network
from guard402.model.assets import Asset
from guard402.model.networks import EVM, family_of
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import ChainOutcome

if TYPE_CHECKING:
    from guard402.chain.status import Inquiry
    from guard402.io.jsonrpc import Node, Rpc
    from guard402.model.chain_evidence import Question

__all__ = ["RpcSetting", "Rpcs", "outcome_of", "question_about"]

T = TypeVar("T")

_ACCOUNTS_REMEMBERED = 1024


class Rpcs:
    """Opens nothing until it is first asked."""

    def __init__(self, setting: RpcSetting) -> None:
        self._nodes = {network: _nodes(urls) for network, urls in urls_by_network(setting).items()}
        self._accounts_seen: set[tuple[str, str]] = set()

    @property
    def networks(self) -> list[str]:
        return list(self._nodes)

    def covers(self, network: str) -> bool:
        return network in self._nodes

    def landing(self, purchase: Purchase) -> ChainOutcome:
        return outcome_of(self.inquire(question_about(purchase)))

    def inquire(self, question: "Question") -> "Inquiry":
        from guard402.chain.asking import inquire

        return inquire(self._nodes.get(question.network, ()), question)

    def balances(self, address: str, assets: Sequence[Asset]) -> list[int]:
        """`assets` are on one network that is covered. Raises RpcError."""
        from guard402.chain.asking import reader_for

        network = assets[0].network
        reader = reader_for(network)
        return self.first_answer(network, lambda rpc: reader.balances(rpc, address, assets))

    def blockhash(self, network: str) -> str:
        from guard402.schemes.solana.reader import latest_blockhash

        return self.first_answer(network, lambda rpc: latest_blockhash(rpc, network))

    def lacks_account(self, network: str, address: str) -> bool:
        """An account that was seen is not asked for again: if it is closed, a transfer fails."""
        from guard402.io.jsonrpc import RpcError
        from guard402.schemes.solana.reader import has_account

        if (network, address) in self._accounts_seen:
            return False
        try:
            if not self.first_answer(network, lambda rpc: has_account(rpc, network, address)):
                return True
        except RpcError:
            return False
        if len(self._accounts_seen) >= _ACCOUNTS_REMEMBERED:
            self._accounts_seen.clear()
        self._accounts_seen.add((network, address))
        return False

    def first_answer(self, network: str, work: Callable[["Rpc"], T]) -> T:
        """Raises RpcError."""
        from guard402.chain.asking import first_answer

        return first_answer(self._nodes.get(network, ()), work)

    def close(self) -> None:
        for nodes in self._nodes.values():
            for node in nodes:
                node.close()


def _nodes(urls: Sequence[str]) -> list["Node"]:
    from guard402.io.jsonrpc import Node

    return [Node(source_name(number, url), url) for number, url in enumerate(urls, 1)]


def question_about(purchase: Purchase) -> "Question":
    from guard402.model.chain_evidence import Question

    question = Question(
        network=purchase.network,
        assets=(purchase.asset,),
        payer=purchase.payer,
        nonce=purchase.nonce,
        transaction=purchase.tx,
        signed_at=purchase.created_at,
        valid_before=math.ceil(purchase.expires_at),
        terms=tuple(purchase.terms),
        terms_source="ledger",
    )
    if family_of(purchase.network) == EVM:
        return question
    from guard402.schemes.solana.transaction import transfer_in_header

    # The latest signature is enough: each one before it was shown dead first.
    signed = transfer_in_header(purchase.header)
    return replace(question, nonce=None, signed=signed, transaction=signed and purchase.tx)


def outcome_of(inquiry: "Inquiry") -> ChainOutcome:
    verdict, transfer = inquiry.verdict, inquiry.transfer
    if verdict.status == "landed" and verdict.mined:
        amount, pay_to = (transfer.amount, transfer.pay_to) if transfer else (None, None)
        return ChainOutcome("landed", amount, pay_to, verdict.mined.transaction)
    return ChainOutcome("dead" if verdict.safe_to_resign else "unknown")
