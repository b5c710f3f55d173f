"""The user's RPCs, behind the purchase flow's `Chain` port.

Most payments ask the chain nothing, so the code that reads it is imported by the first question.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from guard402.chain.settings import RpcSetting, source_name, urls_by_network
from guard402.model.assets import Asset
from guard402.model.chain_evidence import MIN_SOURCES, Question
from guard402.model.networks import EVM, family_of
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import ChainOutcome
from guard402.schemes.registry import SCHEMES

if TYPE_CHECKING:
    from guard402.chain.status import Inquiry
    from guard402.io.jsonrpc import Node, Rpc

T = TypeVar("T")


class Rpcs:
    """Opens nothing until it is first asked."""

    def __init__(self, setting: RpcSetting) -> None:
        self._nodes = {network: _nodes(urls) for network, urls in urls_by_network(setting).items()}

    @property
    def networks(self) -> list[str]:
        return list(self._nodes)

    def covers(self, network: str) -> bool:
        return network in self._nodes

    def nodes(self, network: str) -> Sequence["Node"]:
        return self._nodes.get(network, ())

    def sources(self, network: str) -> int:
        return len(self.nodes(network))

    def outcome(self, purchase: Purchase) -> ChainOutcome:
        """A payment is waiting for this answer, so a long rate limit is not waited out."""
        return outcome_of(self.inquire(question_about(purchase), patient=False))

    def inquire(self, question: Question, *, patient: bool = True) -> "Inquiry":
        from guard402.chain.asking import inquire

        return inquire(self.nodes(question.network), question, patient=patient)

    def balances(self, address: str, assets: Sequence[Asset]) -> list[int]:
        """`assets` are on one network that is covered. Raises RpcError."""
        network = assets[0].network
        reader = SCHEMES.usual_on(family_of(network)).chain_reader()
        return self.first_answer(network, lambda rpc: reader.balances(rpc, address, assets))

    def account_advice(self, purchase: Purchase, asset: Asset) -> str:
        from guard402.schemes.evm import delegation

        return delegation.advice(self, purchase, asset) if asset.family == EVM else ""

    def first_answer(self, network: str, work: Callable[["Rpc"], T], *, patient: bool = False) -> T:
        """Raises RpcError."""
        from guard402.chain.asking import first_answer

        return first_answer(self.nodes(network), work, patient=patient)

    def close(self) -> None:
        for nodes in self._nodes.values():
            for node in nodes:
                node.close()


def _nodes(urls: Sequence[str]) -> list["Node"]:
    from guard402.io.jsonrpc import Node

    return [Node(source_name(number, url), url) for number, url in enumerate(urls, 1)]


def question_about(purchase: Purchase) -> Question:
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
        scheme=purchase.scheme,
    )
    return SCHEMES[purchase.scheme].chain_reader().complete_question(question, purchase.header)


def outcome_of(inquiry: "Inquiry") -> ChainOutcome:
    verdict, transfer = inquiry.verdict, inquiry.transfer
    if verdict.status == "landed" and verdict.mined:
        amount, pay_to = (transfer.amount, transfer.pay_to) if transfer else (None, None)
        return ChainOutcome(
            "landed", amount, pay_to, verdict.mined.transaction, verdict.agreed >= MIN_SOURCES
        )
    if verdict.safe_to_resign:
        return ChainOutcome("dead")
    return ChainOutcome("unknown", may_be_cashed=any(seen.used for seen in inquiry.readings))
