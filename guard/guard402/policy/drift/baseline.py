"""What a seller is trusted to ask, and how a quote or an approval changes that.

Only the first acceptable quote and an approval set a baseline. A rise that is tolerated does not
move it, so many small rises cannot add up unnoticed.
"""

from dataclasses import dataclass, replace

from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.money import is_dearer
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.policy.drift.families import Family
from guard402.policy.drift.probed import Probed
from guard402.policy.screening import Quote

# How many requests at one price, or endpoints with one payee, make a pattern.
PATTERN = 3


@dataclass(frozen=True, slots=True)
class Ask:
    """The part of a quote that drift is about. A hold keeps enough to make it again."""

    request: RequestFacts
    payee: str
    micros: int
    testnet: bool
    payees: tuple[str, ...]  # of all the challenge's options
    testnets_only: bool = False  # none of those options is for real money

    @property
    def variant(self) -> str:
        """A digest of what paths must share to be in one family. Stores keep it."""
        return digest(self.request.method, self.request.model, self.testnet)


def ask_of(request: RequestFacts, challenge: Challenge, quote: Quote) -> Ask:
    return Ask(request, quote.option.payee, quote.micros, quote.asset.testnet, payees_of(challenge))


def payees_of(challenge: Challenge) -> tuple[str, ...]:
    return tuple(sorted({excerpt(option.payee) for option in challenge.options} - {""}))


@dataclass(frozen=True, slots=True)
class Baseline:
    """What an endpoint is trusted to ask. The prices are one model's, in micro-dollars."""

    payees: tuple[str, ...]
    top_price: int = 0  # the dearest baseline of any of its requests; 0 while it has none
    largest_body: int = 0
    flat: bool = False  # three requests showed one price, so new ones are held to `top_price`
    by_request: bool = False  # a larger body cost more, which ends that comparison for good
    testnets_only: bool | None = False  # None as release 0.1.0 stored it, until it is next met
    replaced: tuple[str, ...] = ()  # payees that an approved one took the place of

    @property
    def has_one_price(self) -> bool:
        """Whether every request is held to `top_price`."""
        return self.flat and not self.by_request


@dataclass(frozen=True, slots=True)
class Precedent:
    """The baseline and the other stored facts that one quote is judged against."""

    baseline: Baseline | None
    request_price: int | None = None
    requests_at_this_price: int = 0
    # For a new endpoint: has its origin shown this payee, and how many of the origin's
    # endpoints were first paid to each payee?
    origin_knows_payee: bool = False
    origin_endpoints_by_payee: tuple[tuple[str, int], ...] = ()
    priced_as: str | None = None  # the fingerprint that `request_price` is stored under
    # Release 0.1.0 kept one top price for all models. This model has none of its own, and uses it.
    borrows_prices: bool = False
    families: tuple[Family, ...] = ()
    probed: Probed | None = None

    @property
    def top_price(self) -> int:
        return self.baseline.top_price if self.baseline else 0

    @property
    def is_unpriced(self) -> bool:
        """Whether the endpoint is new, or new with this model."""
        return not self.top_price and self.request_price is None


def usual_price(precedent: Precedent, micros: int) -> int | None:
    """Returns the endpoint's own price to compare a quote of `micros` with, if it has one."""
    baseline, own = precedent.baseline, precedent.request_price
    if baseline is None or not baseline.has_one_price or own == micros:
        return own
    # This request may already be just over the endpoint's price. It may not rise again.
    return baseline.top_price if own is None else min(own, baseline.top_price)


def leaves_testnets(baseline: Baseline | None, ask: Ask) -> bool:
    return bool(baseline and baseline.testnets_only and not ask.testnet)


def exceeds(precedent: Precedent, ask: Ask) -> bool:
    """Whether the quote asks more than the endpoint's own past allows."""
    usual = usual_price(precedent, ask.micros)
    return (usual is not None and ask.micros > usual) or leaves_testnets(precedent.baseline, ask)


def is_approved(precedent: Precedent, ask: Ask) -> bool:
    """Whether someone has approved this price for the path's family."""
    return any(ask.micros in family.approved for family in precedent.families)


def with_new_request(precedent: Precedent, ask: Ask) -> Baseline:
    """Returns the baseline to store once a request's first quote has passed without a hold."""
    baseline = precedent.baseline or Baseline(ask.payees, testnets_only=ask.testnets_only)
    outgrown = baseline.has_one_price and ask.request.body_size > baseline.largest_body
    by_request = baseline.by_request or (outgrown and is_dearer(ask.micros, baseline.top_price))
    # While new requests are held to `top_price`, one within the tolerance must not raise it.
    pinned = baseline.has_one_price and not by_request
    return replace(
        baseline,
        top_price=baseline.top_price if pinned else max(baseline.top_price, ask.micros),
        largest_body=max(baseline.largest_body, ask.request.body_size),
        flat=baseline.flat or precedent.requests_at_this_price + 1 >= PATTERN,
        by_request=by_request,
    )


def with_approved_price(baseline: Baseline, ask: Ask) -> Baseline:
    if leaves_testnets(baseline, ask):  # A testnet's prices say nothing of real ones.
        baseline = Baseline(baseline.payees, replaced=baseline.replaced)
    return replace(
        baseline,
        top_price=max(baseline.top_price, ask.micros),
        largest_body=max(baseline.largest_body, ask.request.body_size),
    )


def with_approved_payee(baseline: Baseline | None, ask: Ask) -> Baseline:
    """A replaced payee can still be paid, since a seller may be halfway through a change."""
    if baseline is None:
        return Baseline((ask.payee,), testnets_only=ask.testnets_only)
    replaced = set(baseline.replaced)
    if ask.payee not in baseline.payees:
        replaced |= set(baseline.payees) - set(ask.payees)
    payees = {*baseline.payees, ask.payee}
    return replace(
        baseline, payees=tuple(sorted(payees)), replaced=tuple(sorted(replaced - {ask.payee}))
    )


def repriced_from(precedent: Precedent, ask: Ask) -> int | None:
    """Returns the old price of an endpoint with one price, whose requests all follow this one."""
    baseline, old = precedent.baseline, precedent.request_price
    return old if baseline and baseline.has_one_price and old and old < ask.micros else None
