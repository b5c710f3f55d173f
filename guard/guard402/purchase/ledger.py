"""The store seam: what the purchase flow reads and writes.

A transaction reads a snapshot and takes no lock. Its changes are committed together afterwards, and
only if each `require_…` of it still holds, and each payment that it changes is as it was read.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from guard402.model.challenge import Challenge
from guard402.model.probes import ProbedTerms
from guard402.model.request import RequestFacts
from guard402.model.times import utc
from guard402.policy.agents import StoredAgent
from guard402.policy.budgets import Scope
from guard402.policy.drift.baseline import Ask, Baseline, Precedent
from guard402.policy.drift.families import Family
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Purchase

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class StalePlan(Exception):
    """The ledger has moved since the plan was made. Any signature is dropped, to plan again."""


class Hold(NamedTuple):
    """A payment that waits for a person, bound by `terms` to one agent, request and offer."""

    id: str
    terms: str
    created_at: float
    origin: str
    fingerprint: str
    body_size: int
    payee: str
    micros: int
    subject: str  # what else `baselines.accept` needs; purchase/held_terms.py has its form
    request: str  # the request's fingerprint
    agent: str  # empty for none
    met_at: float  # when a call last met it
    decision: Decision  # as that call met it
    times_met: int = 1
    approved: bool = False
    denied: bool = False
    account: str = ""  # a digest of the credentials of the last call that met it

    @property
    def is_waiting(self) -> bool:
        return not (self.approved or self.denied)

    @property
    def shown(self) -> Decision:
        return replace(self.decision, held_at=utc(self.created_at), times_met=self.times_met)


class Permit(NamedTuple):
    nonce: int
    until: float
    payment_id: str


class AllowanceUse(NamedTuple):
    """What has ever been signed against one wallet's allowance for one token."""

    key: str
    signed: int = 0  # in micro-dollars
    permits: int = 0
    permit: Permit | None = None  # the last one, unless it has expired or never left


class Draw(NamedTuple):
    """A payment that may yet take its amount from an allowance."""

    payment_id: str
    nonce: str
    micros: int
    is_metered: bool
    is_awaited: bool  # its call is still going


class Allowances(Protocol):
    def use(self, key: str) -> AllowanceUse: ...
    def draws(self, key: str) -> list[Draw]: ...

    def require_room(self, use: AllowanceUse, spare: int) -> None:
        """That no permit was signed since `use`, and payments for `spare` at most."""

    def add(self, key: str, micros: int, permit: Permit | None) -> None: ...


class Payments(Protocol):
    def get(self, payment_id: str) -> Purchase: ...

    def find(self, payment_id: str) -> Purchase | None: ...

    def with_key(self, request: RequestFacts) -> Purchase | None:
        """This and `undelivered` also find what release 0.1.0 bought, which has no agent."""

    def undelivered(self, request: RequestFacts, window: float) -> list[Purchase]:
        """The request's unkeyed purchases that may be open and have no live owner, oldest first."""

    def take_rebuy(self, request: RequestFacts, window: float, allowed: int) -> bool:
        """Whether the request has a rebuy left in this window. If so, that is required."""

    def agents_at(self, request: RequestFacts, payer: str) -> set[str | None]:
        """Whose payments this wallet made to the request's origin: two of them, if more have."""

    def fees_for(self, payment_id: str) -> list[Purchase]: ...

    def expired(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        """Exposed payments that count in `scope`, though their last signature has expired."""

    def open_ceilings(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        """Metered payments that count in `scope` at all that was signed for."""

    def is_at_rate(self, per_minute: int) -> bool: ...

    def require_under_rate(self, per_minute: int) -> None: ...

    def require_key_unused(self, identity: str) -> None: ...

    def add(self, purchase: Purchase) -> None: ...

    def change(self, old: Purchase, new: Purchase) -> Purchase:
        """Requires that the row is still `old`. Returns the row as it will be stored."""


class Tallies(Protocol):
    def at_most(self, scope: Scope) -> int | None:
        """A cheap figure that is never under `spent`. None until the scope is refreshed."""

    def spent(self, scope: Scope) -> int: ...

    def at_risk(self, scope: Scope) -> int:
        """What is exposed, and the open ceilings: a receipt does not show what those cost."""

    def ceilings_by_network(self, scope: Scope, expiring_after: float = 0) -> dict[str, int]:
        """The part of `at_risk` that is open ceilings."""

    def refresh(self, scope: Scope) -> None:
        """Makes `at_most` exact again."""

    def require_at_most(self, scope: Scope, micros: int) -> None:
        """A condition on `at_most`, with this transaction's earlier changes counted."""

    def failed(self, scope: Scope) -> int:
        """What the scope counts of purchases that a seller failed, and has not delivered since."""

    def require_failed_at_most(self, scope: Scope, micros: int) -> None: ...

    def note_misdated(self) -> None:
        """Notes when payments that are dated in the future were first seen to be."""

    def misdated(self, scope: Scope, validity: float, *, only_failed: bool = False) -> int:
        """What the scope counts only because the clock was ahead, and has since been set back.

        A payment that is dated in the future still counts for its `validity` and one whole window
        from when that was first seen. So setting the clock back never frees money early.
        """


class Baselines(Protocol):
    """Payees are kept for each endpoint, and prices for each endpoint and model."""

    def precedent(self, ask: Ask) -> tuple[Precedent, str]:
        """With the terms digest of the last quote. The first fingerprint with a price counts."""

    def create(self, request: RequestFacts, baseline: Baseline, payee: str) -> None: ...
    def update(self, request: RequestFacts, baseline: Baseline) -> None: ...
    def stop_lending_prices(self, endpoint: str) -> None:
        """From now on, no model `borrows_prices` there."""

    def set_price(self, request: RequestFacts, fingerprint: str, micros: int) -> None: ...
    def reprice(self, request: RequestFacts, old: int, new: int) -> None: ...
    def drop_prices(self, endpoint: str) -> None: ...
    def require_unchanged(self, request: RequestFacts, known: Precedent) -> None:
        """A condition on the baseline and the request's price."""

    def require_last_quote(self, endpoint: str, digest: str) -> None: ...
    def last_quote(self, endpoint: str) -> tuple[Challenge, str]:
        """With the fingerprint of the request that it answered."""

    def met_quotes(self, endpoint: str) -> Iterator[Challenge]:
        """The last quote, and then those on record from before it that were not refused."""

    def note_quote(self, request: RequestFacts, challenge: Challenge, digest: str) -> None: ...


class Families(Protocol):
    def of(self, ask: Ask) -> tuple[Family, ...]: ...

    def join(self, ask: Ask, outgrown: Collection[str] = ()) -> None:
        """Counts the price as one member's, with no condition. `outgrown` become `by_request`."""

    def change(self, ask: Ask, old: Sequence[Family], new: Sequence[Family]) -> None:
        """Requires that they are still `old`."""


class Probes(Protocol):
    def earliest(self, request: RequestFacts) -> ProbedTerms | None:
        """Of the request's probes in the last 30 days that could have been paid."""


class Quotes(Protocol):
    def is_repeat(self, request: RequestFacts, digest: str) -> bool:
        """Whether the endpoint's latest quote has these terms, and was not refused."""

    def count_repeat(self, request: RequestFacts, digest: str) -> None:
        """A cheaper `record`, for a repeat."""

    def record(
        self, request: RequestFacts, challenge: Challenge, digest: str, refusal: str = ""
    ) -> None: ...


class Refusals(Protocol):
    def count(
        self, reason: str, host: str, agent: str | None, micros: int = 0, testnet: bool = False
    ) -> None:
        """Counts one call that was refused. `micros` is what the seller asked, if that is known."""


class Holds(Protocol):
    """A denial or a one-time approval is a hold too, and is gone after a day."""

    def waiting(self) -> list[Hold]: ...

    def with_id(self, hold_id: str) -> Hold | None: ...

    def of_request(self, request: RequestFacts, micros: int, payee: str) -> list[Hold]:
        """Those of its agent, and those of its account that wait on another price or payee."""

    def add(self, hold: Hold) -> None: ...

    def meet_again(self, hold: Hold) -> None:
        """Counts one more call, and keeps what that call asked."""

    def answer(self, hold_id: str, *, approved: bool) -> None: ...
    def remove(self, hold_id: str) -> None: ...
    def remove_if_waiting(self, hold_id: str) -> None: ...

    def require_unchanged(self, hold: Hold) -> None:
        """That it is still there, with the same answer or none."""


class Controls(Protocol):
    def frozen(self) -> bool: ...
    def require_unfrozen(self) -> None: ...

    def run_budget(self, run: str) -> int | None: ...

    def require_run_budget(self, run: str, micros: int | None) -> None: ...


class Agents(Protocol):
    def get(self, name: str) -> StoredAgent:
        """A name that is not stored is an agent with no limits of its own."""

    def require_unchanged(self, agent: StoredAgent) -> None: ...

    def enrol(self, agent: StoredAgent) -> None:
        """Stores the agent if it is new. That does not count as a change to it."""


class Lease(Protocol):
    """A lock that shows a call to be alive. It dies with its process, or when it is dropped."""

    id: str  # known once it is taken

    def take(self) -> None:
        """May block, so it is called inside a transaction. Taking it again does nothing."""

    def release(self, *, is_unused: bool = False) -> None:
        """Never blocks or raises. `is_unused` says that no payment names it, so it can wait."""


class Ledger(Protocol):
    @property
    def now(self) -> float:
        """By the store's clock, which every process shares."""

    @property
    def payments(self) -> Payments: ...
    @property
    def tallies(self) -> Tallies: ...
    @property
    def baselines(self) -> Baselines: ...
    @property
    def families(self) -> Families: ...
    @property
    def probes(self) -> Probes: ...
    @property
    def quotes(self) -> Quotes: ...
    @property
    def holds(self) -> Holds: ...
    @property
    def controls(self) -> Controls: ...
    @property
    def agents(self) -> Agents: ...
    @property
    def allowances(self) -> Allowances: ...
    @property
    def refusals(self) -> Refusals: ...
    def is_alive(self, lease_id: str) -> bool: ...

    def need_not_sync(self) -> None:
        """Says that losing this transaction in a power cut would err on the safe side."""

    def postpone(self) -> Any:
        """Takes the changes so far out of this transaction, for `resume` in a later one."""

    def resume(self, postponed: Any) -> None: ...


class Store(Protocol):
    @property
    def location(self) -> str:
        """Equal for two handles on one store. It holds no password."""

    def write(self, work: Callable[[Ledger], T], *, once: bool = False) -> T:
        """Runs `work` on a snapshot, and commits its changes. Blocks, and raises StoreError.

        `work` may run several times, so it has no other effect. If a condition fails, it runs on a
        new snapshot, or with `once`, StalePlan is raised. A store that a newer release has upgraded
        meanwhile is refused.
        """

    def read(self, work: Callable[[Ledger], T]) -> T:
        """Runs `work` once, on a snapshot that it cannot change. No writer waits for it."""

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        """Queues blocking work for the store's own thread."""

    def lease(self) -> Lease: ...
