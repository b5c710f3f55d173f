"""All that the purchase flow awaits, besides the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.policy.budgets import Budget
from guard402.policy.screening import Quote
from guard402.policy.settings import Policy
from guard402.purchase.decision import Alert, Decision
from guard402.purchase.ledger import Store
from guard402.purchase.payment import Payment, Purchase

T = TypeVar("T")
R = TypeVar("R")


class Runtime(Protocol):
    """How the flow waits. The sync runtime never suspends."""

    async def finish(self, work: Callable[[], T]) -> T:
        """Run blocking work to its end, even when the caller is cancelled meanwhile."""

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run a slow function, sync or async, that is safe to abandon."""

    async def resolve(self, value: Any) -> Any:
        """Await what a quick callback returned, if it needs that."""

    async def sleep(self, seconds: float) -> None: ...


@dataclass(frozen=True, slots=True)
class Receipt:
    """The seller's word on a settlement. It is unsigned, so it never lowers what we count."""

    success: bool
    transaction: str
    reason: str


@dataclass(frozen=True, slots=True)
class Answer(Generic[R]):
    """The seller's answer to a payment. Unless it is a 402, its body is still unread."""

    response: R
    status: int
    receipt: Receipt | None
    reason: str = ""  # what a new challenge gives as its error


class Seller(Protocol[R]):
    async def pay(self, version: int, header: str) -> Answer[R]:
        """Repeat the request, with this payment."""


@dataclass(frozen=True, slots=True)
class ChainOutcome:
    """What the chain shows. `dead` means that no signature so far can ever be cashed."""

    outcome: Literal["landed", "dead", "unknown"]
    amount: int | None = None
    pay_to: str | None = None
    transaction: str | None = None


class Chain(Protocol):
    def covers(self, network: str) -> bool: ...
    def landing(self, purchase: Purchase) -> ChainOutcome:
        """Blocks. An RPC that fails gives `unknown`."""

    def blockhash(self, network: str) -> str:
        """A recent one on Solana. Blocks, and raises GuardError if no RPC answers."""

    def lacks_account(self, network: str, address: str) -> bool:
        """Whether Solana has no such token account. Blocks. An RPC that fails gives False."""


@dataclass(frozen=True, slots=True)
class Order:
    """What a signer is asked to sign."""

    quote: Quote
    version: int
    nonce: str  # the same for every signature of one purchase
    number: int  # how many signatures the purchase already has
    now: float
    quoted_at: float  # earlier than `now` when an approver or a service was waited for
    valid_until: int
    run: str | None
    task: str | None
    chain: Chain


@dataclass(frozen=True, slots=True, repr=False)
class Signature:
    payload: dict[str, Any]
    valid_until: float
    memo: str | None = None


class Signer(Protocol):
    family: str
    address: str

    async def sign(self, order: Order, runtime: Runtime) -> Signature:
        """A GuardError becomes a refusal with its code, message and fix."""


@dataclass(frozen=True, slots=True)
class Case:
    """A quote that passed every local check, put up for a second opinion."""

    payment_id: str  # what the purchase will be called, so that fees can name it
    request: RequestFacts
    challenge: Challenge
    quote: Quote
    drift: tuple[Finding, ...]
    previous: Challenge | None  # the endpoint's last quote, when the terms moved
    attribution: "Attribution"


class Opinions(Protocol):
    async def consult(self, case: Case, runtime: Runtime) -> Sequence[Finding]:
        """A blocking finding refuses the payment, and any other is an alert."""


@dataclass(frozen=True, slots=True)
class Attribution:
    """What a payment is booked to."""

    run: str | None = None
    task: str | None = None
    kind: Literal["purchase", "fee"] = "purchase"
    fee_for: str | None = None
    budgets: tuple[Budget, ...] = ()  # on top of the policy's; each applies on its kind of network


@dataclass(frozen=True, slots=True)
class Ports:
    """The ports and settings that all of a guard's purchases share."""

    policy: Policy
    store: Store
    signers: dict[str, Signer]  # by network family
    chain: Chain
    opinions: Opinions | None
    approver: Callable[[Decision], Any] | None
    on_alert: Callable[[Alert], Any]
    on_payment: Callable[[Payment], Any] | None
    retry_window: float
    paid_timeout: float
