"""The user's RPCs, behind the purchase flow's `Chain` port."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from guard402.audit.chain_evidence import Question, Reading, Silence
from guard402.audit.chain_status import Inquiry
from guard402.chains import evm
from guard402.chains.jsonrpc import Node, Rpc, RpcError
from guard402.chains.setting import RpcSetting, source_name, urls_by_network
from guard402.protocol import limits
from guard402.protocol.assets import Asset
from guard402.protocol.networks import EVM, family_of
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Landing

__all__ = ["RpcSetting", "Rpcs", "landing_of", "question_about"]

T = TypeVar("T")

_ACCOUNTS_REMEMBERED = 1024


class Reader(Protocol):
    """The chain code of one family of networks. Both functions raise only RpcError."""

    def read(self, rpc: Rpc, question: Question) -> Iterator[Reading]:
        """The last reading stands, even if an error follows it."""

    def balances(self, rpc: Rpc, address: str, assets: Sequence[Asset]) -> list[int]: ...


def _reader(network: str) -> Reader:
    if family_of(network) == EVM:
        return evm
    from guard402.chains import solana  # It loads solders.

    return solana


class Rpcs:
    """Opens nothing until it is first asked."""

    def __init__(self, setting: RpcSetting) -> None:
        self._nodes = {
            network: [Node(source_name(number, url), url) for number, url in enumerate(urls, 1)]
            for network, urls in urls_by_network(setting).items()
        }
        self._accounts_seen: set[tuple[str, str]] = set()

    @property
    def networks(self) -> list[str]:
        return list(self._nodes)

    def covers(self, network: str) -> bool:
        return network in self._nodes

    def landing(self, purchase: Purchase) -> Landing:
        return landing_of(self.inquire(question_about(purchase)))

    def inquire(self, question: Question) -> Inquiry:
        """Asks all of the network's RPCs at once, so that any one of them can object."""
        if not self.covers(question.network):
            return Inquiry(question, ())
        reader, nodes = _reader(question.network), self._nodes[question.network]
        outcomes = _ask(nodes, lambda rpc: reader.read(rpc, question))
        answers = [
            reading._replace(problem=problem) if reading else Silence(node.name, str(problem))
            for node, (reading, problem) in zip(nodes, outcomes, strict=True)
        ]
        return Inquiry(question, tuple(answers))

    def balances(self, address: str, assets: Sequence[Asset]) -> list[int]:
        """`assets` are on one network that is covered. Raises RpcError."""
        network = assets[0].network
        reader = _reader(network)
        return self.first_answer(network, lambda rpc: reader.balances(rpc, address, assets))

    def blockhash(self, network: str) -> str:
        from guard402.chains.solana import latest_blockhash

        return self.first_answer(network, lambda rpc: latest_blockhash(rpc, network))

    def lacks_account(self, network: str, address: str) -> bool:
        """An account that was seen is not asked for again: if it is closed, a transfer fails."""
        from guard402.chains.solana import has_account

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

    def first_answer(self, network: str, work: Callable[[Rpc], T]) -> T:
        """From the network's RPCs in turn, where one RPC's word is enough. Raises RpcError."""
        problems = []
        for node in self._nodes.get(network, ()):
            [(answer, problem)] = _ask([node], lambda rpc: [work(rpc)])
            if answer is not None:
                return answer
            problems.append(f"{node.name}: {problem}")
        raise RpcError("; ".join(problems) or "no RPC is set")

    def close(self) -> None:
        for nodes in self._nodes.values():
            for node in nodes:
                node.close()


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
    )
    if family_of(purchase.network) == EVM:
        return question
    from guard402.protocol.solana_transaction import transfer_in_header

    # The latest signature is enough: each one before it was shown dead first.
    signed = transfer_in_header(purchase.header)
    return replace(question, nonce=None, signed=signed, transaction=signed and purchase.tx)


def landing_of(inquiry: Inquiry) -> Landing:
    verdict, transfer = inquiry.verdict, inquiry.transfer
    if verdict.status == "landed" and verdict.mined:
        amount, pay_to = (transfer.amount, transfer.pay_to) if transfer else (None, None)
        return Landing("landed", amount, pay_to, verdict.mined.transaction)
    return Landing("dead" if verdict.safe_to_resign else "unknown")


def _ask(
    nodes: Sequence[Node], work: Callable[[Rpc], Iterable[T]]
) -> list[tuple[T | None, str | None]]:
    """For each node, the last thing that `work` gave in time, and what stopped it, if anything."""
    deadline = time.monotonic() + limits.RPC_QUESTION_SECONDS
    latest: list[T | None] = [None] * len(nodes)
    problems: list[str | None] = ["it timed out"] * len(nodes)

    def run(index: int) -> None:
        try:
            for answer in work(Rpc(nodes[index], deadline)):
                latest[index] = answer
            problems[index] = None
        except RpcError as error:
            problems[index] = error.message

    # Daemons, and left behind at the deadline: no timeout ends a slow drip of headers, or DNS.
    threads = [threading.Thread(target=run, args=(n,), daemon=True) for n in range(len(nodes))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return list(zip(latest, problems, strict=True))
