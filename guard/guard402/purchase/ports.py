"""All that the purchase flow awaits, besides the ledger. The layers above implement it."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Generic, Literal, Protocol, TypeVar
from weakref import WeakValueDictionary

from guard402.model.assets import Asset
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.labels import run_id_of
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.policy.budgets import Budget
from guard402.policy.rules.subject import SchemeCatalogue, SchemeChecks
from guard402.policy.screening import Quote
from guard402.policy.settings import Policy
from guard402.purchase.decision import Alert, Decision
from guard402.purchase.ledger import Store
from guard402.purchase.payment import Payment, Purchase
from guard402.purchase.trace import Trace

T = TypeVar("T")
R = TypeVar("R")


class Caller(Protocol):
    """The thread or the task that makes one call."""

    def is_cancelled(self) -> bool:
        """Whether it has been told to stop since the call began."""

    def in_background(
        self, work: Callable[[], bool], then: Callable[["Runtime"], Coroutine[Any, Any, None]]
    ) -> None:
        """Repeats blocking `work` until it returns True, and then runs `then`. Never blocks."""


class Runtime(Protocol):
    """How the flow waits. The sync runtime never suspends."""

    async def use_store(self, store: Store, work: Callable[[], T], *, hurry: bool = False) -> T:
        """Runs `work`, which blocks on `store`. Once it has begun, a cancellation waits for it.

        `hurry` is for a call that is being cancelled. It waits briefly, then raises StoreError.
        """

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Runs a slow function, sync or async, that is safe to abandon."""

    async def resolve(self, value: Any) -> Any:
        """Awaits what a quick callback returned, if it is awaitable."""

    async def sleep(self, seconds: float) -> None: ...

    def caller(self) -> Caller: ...


# The seller


class PaymentWriter(Protocol):
    """The part of a dialect that the flow uses."""

    @property
    def id(self) -> str:
        """The name that the store keeps with each payment. It never changes."""

    def write_payment(
        self, challenge: Challenge, option: Option, signature: "Signature", payment_id: str
    ) -> str:
        """Wraps a scheme's signed payload into the text that is stored and sent."""

    def required_nonce(self, challenge: Challenge, option: Option, payment_id: str) -> str | None:
        """The only nonce that the seller takes for this purchase and these terms. None for any."""

    def offer_digest(self, option: Option) -> str:
        """Equal for two options if a payment written for one would be accepted for the other."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """The seller's word on a settlement. It is unsigned, so it never lowers what we count."""

    success: bool
    transaction: str
    reason: str


@dataclass(frozen=True, slots=True)
class Answer(Generic[R]):
    """The seller's answer to a payment. Unless it is a 402, the caller can still read its body."""

    response: R
    status: int
    receipt: Receipt | None
    reason: str = ""  # why the seller gives no content, if it says


class Seller(Protocol[R]):
    async def pay(self, dialect: str, payment: str) -> Answer[R]:
        """Repeats the request, with a payment that the named dialect wrote."""

    def never_sent(self) -> bool:
        """After `pay` raised: whether it is proven that no byte of the payment left, or will."""

    async def discard(self, response: R) -> None:
        """Closes an answer that the caller will not get."""


# The chain


@dataclass(frozen=True, slots=True)
class ChainOutcome:
    """What the chain shows. `dead` means that no signature so far can ever be cashed."""

    outcome: Literal["landed", "dead", "unknown"]
    amount: int | None = None
    pay_to: str | None = None
    transaction: str | None = None
    corroborated: bool = False  # whether two sources show that it landed so
    may_be_cashed: bool = False  # whether any source shows it used, though not yet for certain


class Chain(Protocol):
    def covers(self, network: str) -> bool:
        """Whether the user has set an RPC for this network."""

    def sources(self, network: str) -> int:
        """How many RPCs. It takes two to free money."""

    def outcome(self, purchase: Purchase) -> ChainOutcome:
        """Blocks. An RPC that fails gives `unknown`."""

    def balances(self, address: str, assets: Sequence[Asset]) -> list[int]:
        """Of tokens on one network that is covered. Blocks. Raises GuardError if all RPCs fail."""

    def account_advice(self, purchase: Purchase, asset: Asset) -> str:
        """What to do if the paying account itself may be why a payment was rejected. Blocks."""

    def first_answer(self, network: str, work: Callable[[Any], T], *, patient: bool = False) -> T:
        """Gives each RPC in turn to a scheme's `work`. Blocks. Raises GuardError if all fail.

        Only a `patient` question waits long for an RPC that limits its rate.
        """


class Funds(Protocol):
    """An estimate of what the wallets hold. It is good enough only to order options."""

    async def instead_of(
        self, first: Quote, others: Sequence[Quote], runtime: Runtime
    ) -> Quote | None:
        """If the wallet is known to be short for `first`, the first other that it covers."""

    def spend(self, asset: Asset, amount: int) -> None:
        """A negative amount takes that back."""

    def note_short(self, network: str, token: str, amount: int) -> None:
        """A seller says that the wallet lacks this amount."""


# Signing


class Wallet(Protocol):
    """Holds a key. It signs what a scheme hands it, and knows nothing of purchases."""

    family: str
    address: str

    async def sign(self, payload: Any, runtime: Runtime) -> bytes:
        """Signs typed data or a transaction, in the form that its family of networks uses."""

    async def sign_message(self, text: str, runtime: Runtime) -> bytes:
        """Signs text that we wrote, so that the signature can stand for no payment."""


@dataclass(frozen=True, slots=True)
class Order:
    """What a scheme is asked to sign."""

    quote: Quote
    nonce: str  # the same for every signature of one purchase that may be cashed
    number: int  # how many signatures the purchase already has
    now: float
    quoted_at: float  # earlier than `now` when the call waited for an approver or a service
    valid_until: int
    run: str | None
    task: str | None  # None also if the guard keeps tasks out of its payments
    chain: Chain
    # If this is set, add a permit under it, for exactly the quote's amount and `valid_until`.
    permit_nonce: int | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Signature:
    payload: dict[str, Any]
    valid_until: float
    memo: str | None = None
    # What else was signed, by the name of the challenge's extension whose `info` it goes into
    extensions: Mapping[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class AllowanceReading:
    """All from one block, the latest."""

    amount: int  # in atomic units
    permit_nonce: int | None  # of the wallet's next permit; None if the token has no permits
    used: frozenset[str]  # those of the nonces that were asked about
    block_time: int = 0


class AllowanceReader(Protocol):
    """The allowance that a scheme's payments draw on. A wallet has one for each token."""

    def read(
        self, chain: Chain, payer: str, asset: Asset, nonces: Sequence[str]
    ) -> AllowanceReading:
        """`nonces` are those of the payments in flight. Blocks, and raises GuardError."""

    def permit_obstacle(self, challenge: Challenge, asset: Asset) -> str | None:
        """Why this seller cannot be given a permit for this token, as a clause."""


class SchemeSigning(SchemeChecks, Protocol):
    """The part of a scheme that the flow uses."""

    @property
    def retry(self) -> Literal["same_nonce", "after_dead"]:
        """How a purchase that is signed twice stays one charge.

        `same_nonce`: the chain honours only one of the signatures that share the order's nonce.
        `after_dead`: it would honour both, so the chain must first show the earlier one dead.
        """

    @property
    def is_metered(self) -> bool:
        """Whether the seller may charge less than is signed for."""

    @property
    def allowance(self) -> AllowanceReader | None:
        """None if a signature alone can move the token."""

    async def sign(self, order: Order, wallet: Wallet, runtime: Runtime) -> Signature:
        """A GuardError becomes a refusal with its code, message and fix."""


class SchemeRegistry(SchemeCatalogue, Protocol):
    def __getitem__(self, scheme_id: str, /) -> SchemeSigning: ...


# Second opinions


@dataclass(frozen=True, slots=True)
class Attribution:
    """What a payment is booked to."""

    run: str | None = None  # its key in the store
    task: str | None = None
    agent: str | None = None
    kind: Literal["purchase", "fee"] = "purchase"
    fee_for: str | None = None
    budgets: tuple[Budget, ...] = ()  # these apply on top of the policy's
    max_price: Decimal | None = None  # the caller's own cap, on top of the others. Not for fees.

    def named_in(self, decision: Decision, request: RequestFacts) -> Decision:
        """The decision, with who asked and for what."""
        run = self.run and run_id_of(self.run)
        return replace(decision, agent=self.agent, run=run, task=self.task, request=request.shown)


@dataclass(frozen=True, slots=True)
class Case:
    """A quote that passed every local check, put up for a second opinion."""

    payment_id: str  # what the purchase will be called, so that fees can name it
    request: RequestFacts
    challenge: Challenge
    quote: Quote
    drift: tuple[Finding, ...]
    previous: Challenge | None  # the endpoint's last quote, when the terms moved
    attribution: Attribution


class Opinions(Protocol):
    async def consult(self, case: Case, runtime: Runtime) -> Sequence[Finding]:
        """A blocking finding refuses the payment, and any other is an alert."""


class OpenAttempt(Protocol):
    """An attempt of this process whose outcome is not on record yet."""

    @property
    def key(self) -> tuple[str, str]:
        """The store's location, and the identity of the request."""

    async def make_way(self, runtime: Runtime) -> bool:
        """Records its outcome if that is known. False while it is still being cancelled."""

    def record(self) -> None:
        """Writes its outcome, if that is known. Blocks, and raises StoreError."""


class OpenAttempts(WeakValueDictionary[int, OpenAttempt]):
    """By each one's `id`. One serves a whole process, whose guards may share a store.

    It holds them weakly, so that an attempt whose clean-up never ran still lets its lease die.
    """

    def snapshot(self) -> list[OpenAttempt]:
        """Unlike `values`, this is safe while other threads add attempts."""
        return [attempt for reference in self.valuerefs() if (attempt := reference())]


@dataclass(frozen=True, slots=True)
class Ports:
    """The ports and settings that all of a guard's purchases share."""

    policy: Policy
    store: Store
    attempts: OpenAttempts
    schemes: SchemeRegistry
    wallets: dict[str, Wallet]  # by family of networks
    chain: Chain
    opinions: Opinions | None
    approver: Callable[[Decision], Any] | None
    on_alert: Callable[[Alert], Any]
    on_payment: Callable[[Payment], Any] | None
    retry_window: float
    paid_timeout: float
    task_memo: bool = True
    funds: Funds | None = None  # None without an RPC or a wallet
    # Is given the id of a payment whose charge is to be looked up in the background.
    follow_on_chain: Callable[[str], None] | None = None
    approval_wait: float = 0
    on_decision: Callable[[Decision], Any] | None = None
    trace_of: Callable[[Policy, RequestFacts, Attribution], Trace | None] | None = None
    check_only: bool = False  # Another payer signs, so budgets and pay-once do not apply.
    # Stands for these settings in a cache, which must not keep the store open.
    identity: object = field(default_factory=object, init=False)
