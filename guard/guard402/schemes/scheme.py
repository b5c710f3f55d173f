"""The scheme seam: all that guard402 needs from one way to pay."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from guard402.model.assets import Asset
from guard402.model.chain_evidence import ChainVerdict, Question, Reading
from guard402.model.challenge import Challenge
from guard402.model.option import Option
from guard402.policy.rules.subject import Rule
from guard402.purchase.ports import SchemeSigning

if TYPE_CHECKING:  # Most payments never read the chain, so this loads with the first question.
    from guard402.io.jsonrpc import Rpc


class ChainReader(Protocol):
    """Finds a scheme's payments on the chain. Usually a module."""

    def complete_question(self, ledger_question: Question, payment: str) -> Question:
        """Completes a question about a payment in the ledger, from the bytes that were sent."""

    def read(self, rpc: "Rpc", question: Question) -> Iterator[Reading]:
        """Yields what one node says. The last reading counts, even if an RpcError follows."""

    def judge(self, question: Question, readings: Sequence[Reading]) -> ChainVerdict:
        """Returns the verdict that the nodes' readings prove together."""

    def balances(self, rpc: "Rpc", address: str, assets: Sequence[Asset]) -> list[int]:
        """How much of each token the address holds. Raises RpcError."""


class Scheme(SchemeSigning, Protocol):
    """One way to pay. It also has the members that the policy and the flow use."""

    @property
    def name(self) -> str:
        """What an option's `scheme` field says."""

    @property
    def family(self) -> str:
        """The family of networks that it pays on, which also picks the wallet."""

    @property
    def rules(self) -> Sequence[Rule]:
        """The scheme's own rules. Each sees every option, and decides whether it applies."""

    def handles(self, option: Option) -> bool:
        """Whether the option asks for this scheme. No two schemes handle one option."""

    def obstacle(self, challenge: Challenge, option: Option, asset: Asset) -> str | None:
        """Why we cannot sign this option, though another client may, as a clause for a finding."""

    def chain_reader(self) -> ChainReader: ...
