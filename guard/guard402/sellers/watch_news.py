"""Decides what a watch tells people: an outage but no blip, and a flapping price only once.

Watches store these states as JSON under these field names. Never rename a field, and give a new one
a default.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from guard402.model import limits, reasons
from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.findings import Finding
from guard402.sellers.observation import Observation

_MISSES = 2
_REMEMBERED_PRICES = 16
# A price that came back has settled after this many probes for each time that one came back.
_PROBES_A_RETURN, _MOST_PROBES = 3, 30
_WORDS = {reasons.SELLER_DOWN: "it is down", reasons.SELLER_FREE: "it has stopped charging"}


class Outage(NamedTuple):
    """The probes that brought no challenge, since the last that did."""

    misses: Mapping[str, int] = {}  # by the slug of the alert that they lead to

    def after_miss(self, seen: Observation, why: str) -> tuple[Self, Finding | None]:
        if seen.status == 429:  # The seller is up, and has only turned this probe away.
            return self, None
        is_free = seen.status is not None and 200 <= seen.status < 300
        reason = reasons.SELLER_FREE if is_free else reasons.SELLER_DOWN
        count = self.misses.get(reason.slug, 0) + 1
        news = reason.failed(f"{_WORDS[reason]}: {why}") if count == _MISSES else None
        return self._replace(misses={**self.misses, reason.slug: count}), news

    def end(self, terms: str) -> Finding | None:
        """What to say now that there is a challenge again, if the outage was told."""
        if max(self.misses.values(), default=0) < _MISSES:
            return None
        return reasons.SELLER_BACK.failed(f"it is back: {terms}")


class PriceSwings(NamedTuple):
    """The prices of the last day. A price here is a digest of the amounts of all options."""

    seen_at: Mapping[str, float] = {}  # the latest comes last
    returns: int = 0  # how often a price has come back
    steady: int = 0  # the probes in a row at the latest price
    told_price: str = ""  # the one that people last heard of
    untold: Sequence[str] = ()  # the slug and message of the return to the latest price

    def after_probe(self, challenge: Challenge, now: float) -> Self:
        price = digest(sorted(ascii((*option.key, option.amount)) for option in challenge.options))
        recent = [
            (other, at)
            for other, at in self.seen_at.items()
            if other != price and now - at < limits.DAY
        ]
        seen_at = dict([*recent[-_REMEMBERED_PRICES:], (price, now)])
        if price == self._price:
            returns = self.returns if recent else 0
            return self._replace(seen_at=seen_at, returns=returns, steady=self.steady + 1)
        is_return = now - self.seen_at.get(price, -limits.DAY) < limits.DAY
        return self._replace(
            seen_at=seen_at,
            returns=self.returns + 1 if is_return else 0,
            steady=1,
            told_price=self.told_price if is_return else price,
            untold=(),
        )

    @property
    def has_just_returned(self) -> bool:
        return self.returns > 0 and self.steady == 1

    def keeping_back(self, slug: str, message: str) -> Self:
        """Keeps a return to be told if it lasts, unless it is to the price that people know."""
        return self if self._price == self.told_price else self._replace(untold=(slug, message))

    def told(self) -> Self:
        return self._replace(told_price=self._price, untold=())

    def settled(self) -> Finding | None:
        """The return that was kept back, once it has lasted."""
        if not self.untold or self.steady < min(_PROBES_A_RETURN * self.returns, _MOST_PROBES):
            return None
        slug, message = self.untold
        return reasons.REASONS[slug].failed(f"{message}, and has stayed there")

    @property
    def _price(self) -> str:
        return next(reversed(list(self.seen_at)), "")
