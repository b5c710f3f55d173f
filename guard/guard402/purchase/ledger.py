"""The store seam: what the purchase flow reads and writes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from guard402.model.challenge import Challenge
from guard402.model.request import RequestFacts
from guard402.policy.budgets import Scope
from guard402.policy.drift.baseline import Baseline, Precedent
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Purchase

T = TypeVar("T")


class Hold(NamedTuple):
    """A payment that waits for a person, bound by `terms` to one request, price and payee."""

    id: str
    terms: str
    created_at: float
    origin: str
    fingerprint: str
    body_size: int
    payee: str
    micros: int
    decision: Decision
    approved: bool = False


class Payments(Protocol):
    def get(self, payment_id: str) -> Purchase: ...
    def with_key(self, identity: str) -> Purchase | None: ...
    def find(self, payment_id: str) -> Purchase | None: ...

    def undelivered(self, request: RequestFacts, window: float) -> list[Purchase]:
        """The request's unkeyed purchases that are recent enough to be open, oldest first."""

    def rebuys(self, request: RequestFacts, window: float) -> int:
        """How many of the request's purchases `rebuy` has closed in the last window."""

    def fees_for(self, payment_id: str) -> list[Purchase]: ...
    def expired(self, scope: Scope, networks: Sequence[str], limit: int) -> list[Purchase]:
        """Exposed payments that count in `scope`, though their last signature has expired."""

    def nth_latest_time(self, n: int) -> float | None: ...
    def add(self, purchase: Purchase) -> None: ...
    def change(self, old: Purchase, new: Purchase) -> None: ...


class Tallies(Protocol):
    def spent(self, scope: Scope) -> int: ...
    def at_risk(self, scope: Scope) -> int: ...

    def failed(self, scope: Scope) -> int:
        """What the scope counts of purchases that a seller failed, and has not delivered since."""

    def misdated(self, scope: Scope, validity: float, *, only_failed: bool = False) -> int:
        """What the scope counts only because the clock was ahead, and has since been set back.

        A payment that is dated in the future still counts for its `validity` and one whole window
        from when that was first seen. So setting the clock back never frees money early.
        """


class Baselines(Protocol):
    def precedent(
        self, endpoint: str, origin: str, fingerprints: Sequence[str], payee: str, micros: int
    ) -> tuple[Precedent, str]:
        """With the terms digest of the last quote. The first fingerprint with a price counts."""

    def create(self, endpoint: str, origin: str, baseline: Baseline, payee: str) -> None: ...
    def update(self, endpoint: str, origin: str, baseline: Baseline) -> None: ...
    def set_price(self, endpoint: str, fingerprint: str, micros: int) -> None: ...
    def reprice(self, endpoint: str, old: int, new: int) -> None: ...
    def last_quote(self, endpoint: str) -> tuple[Challenge, str]:
        """With the fingerprint of the request that it answered."""

    def note_quote(self, request: RequestFacts, challenge: Challenge, digest: str) -> None: ...


class Quotes(Protocol):
    def record(
        self, request: RequestFacts, challenge: Challenge, digest: str, refusal: str = ""
    ) -> None: ...


class Holds(Protocol):
    def with_terms(self, terms: str) -> Hold | None: ...
    def add(self, hold: Hold) -> None: ...
    def mark_approved(self, hold_id: str) -> None: ...
    def remove(self, hold_id: str) -> bool: ...


class Controls(Protocol):
    def frozen(self) -> bool: ...
    def run_budget(self, run: str) -> int | None: ...


class Lease(Protocol):
    """A lock that shows a call to be alive. It dies with its process, or when it is dropped."""

    id: str

    def take(self) -> None:
        """May block, so it is called inside a transaction. Taking it again does nothing."""

    def release(self) -> None:
        """Never blocks and never raises."""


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
    def quotes(self) -> Quotes: ...
    @property
    def holds(self) -> Holds: ...
    @property
    def controls(self) -> Controls: ...
    def is_alive(self, lease_id: str) -> bool: ...


class Store(Protocol):
    @property
    def location(self) -> str:
        """Equal for two handles on one store. It holds no password."""

    def write(self, work: Callable[[Ledger], T]) -> T:
        """Runs `work` alone in the ledger. Blocks, and raises StoreError.

        All of its changes are durable on return, and none is made if it raises. A store that a
        newer release has upgraded meanwhile is refused.
        """

    def read(self, work: Callable[[Ledger], T]) -> T:
        """Runs `work` on a snapshot, which it cannot change. No writer waits for it."""

    def lease(self) -> Lease: ...
