"""Compares all the options of two challenges, matched by what they are and not by position."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NamedTuple

from guard402.model.assets import AssetTable
from guard402.model.challenge import Challenge
from guard402.model.diff_criteria import TOKEN_ACCOUNT_KEYS
from guard402.model.encoding import dump_json, object_at
from guard402.model.money import dollars
from guard402.model.option import Option, OptionKey, declared_amounts, parse_amount
from guard402.policy.drift.fields import normal_amount, printed
from guard402.policy.drift.matching import match_options
from guard402.policy.drift.pair import HeaderAndBody, accepts_of
from guard402.policy.drift.terms import terms_of

Moves = dict[str, tuple[str | None, str | None]]  # old and new, by name


class PriceMove(NamedTuple):
    """The old and new price in dollars. Each is None if its option, asset or amount is unknown."""

    old: Decimal | None
    new: Decimal | None

    @property
    def percent(self) -> str | None:
        if not self.old or self.new is None:
            return None
        return f"{float(Fraction(self.new) / Fraction(self.old) * 100 - 100):+.2f}"

    def __str__(self) -> str:
        if self.old is None or self.new is None or self.old == self.new:
            known = self.new if self.old is None else self.old
            return "" if known is None else dollars(known)
        move = f"{dollars(self.old)} → {dollars(self.new)}"
        return f"{move} ({self.percent}%)" if self.old else move

    def to_json(self) -> dict[str, Any]:
        old, new = (None if usd is None else str(usd) for usd in self)
        return {"old_usd": old, "new_usd": new, "percent": self.percent}


@dataclass(frozen=True, slots=True)
class OptionDiff:
    status: Literal["same", "changed", "added", "removed"]
    key: OptionKey
    pay_to: str  # the newer one
    price: PriceMove
    changes: Moves
    extra: Moves  # The rest of the option's `extra`. It is listed, but is not a change.

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            **{name: printed(value) for name, value in self.key._asdict().items()},
            "payTo": printed(self.pay_to),
            "price": self.price.to_json(),
            "changes": _moves_json(self.changes),
            "extra": _moves_json(self.extra),
        }


def _moves_json(moves: Moves) -> dict[str, Any]:
    return {
        printed(name) or "": {"old": printed(old), "new": printed(new)}
        for name, (old, new) in moves.items()
    }


class _Offer(NamedTuple):
    option: Option
    terms: dict[str, str | None]
    extra: dict[str, str | None]

    @property
    def money(self) -> Hashable:
        return self.option.key, self.terms["amount"], self.terms["payTo"]


# A description of the whole resource is one of the eight fields, and belongs to no option.
_NO_RESOURCE = Challenge(version=0, options=())
# Among options that share a key, the closest are paired first.
_LIKENESS: tuple[Callable[[_Offer], Hashable], ...] = (
    lambda offer: (*offer.terms.items(), *offer.extra.items()),
    lambda offer: tuple(offer.terms.values()),
    lambda offer: offer.money,
    lambda offer: offer.terms["payTo"],
    lambda offer: offer.terms["amount"],
    lambda offer: None,
)


def diff_options(
    first: HeaderAndBody, second: HeaderAndBody, assets: AssetTable
) -> tuple[OptionDiff, ...]:
    pairs = list(_pairs(_offers(first), _offers(second)))
    pairs.sort(key=lambda pair: (pair[1] is None, _newer(*pair).option.index))
    return tuple(_compare(old, new, assets) for old, new in pairs)


def _offers(documents: HeaderAndBody) -> list[_Offer]:
    """Returns the header's options, and the body's that differ in key, amount or payee.

    The body's options matter because some clients read only the body, and would pay those.
    """
    in_header, in_body = (list(_offers_in(document)) for document in documents)
    repeated = {offer.money for offer in in_header}
    offers = in_header + [offer for offer in in_body if offer.money not in repeated]
    return sorted(offers, key=lambda offer: ascii(offer.terms))


def _offers_in(document: dict[str, Any]) -> Iterator[_Offer]:
    for index, raw in enumerate(accepts_of(document)):
        option = Option.read(index, raw)
        terms = terms_of(_NO_RESOURCE, option)
        amounts = (normal_amount(a) or dump_json(a) for a in declared_amounts(object_at(raw)))
        compared = {
            "amount": " / ".join(dict.fromkeys(amounts)) or None,
            "payTo": terms.payee or None,
            "token_account": terms.token_account or None,
            "timeout_seconds": None if option.timeout is None else str(terms.timeout_seconds),
            "description": terms.description or None,
            "memo": terms.memo,
        }
        extra: dict[str, str | None] = {
            name: value if isinstance(value, str) else dump_json(value)
            for name, value in sorted(option.extra.items())
            if name not in ("memo", *TOKEN_ACCOUNT_KEYS)
        }
        yield _Offer(option, compared, extra)


def _pairs(old: list[_Offer], new: list[_Offer]) -> Iterator[tuple[_Offer | None, _Offer | None]]:
    """Pairs options that share a key, the most alike first. An unpaired option gets None."""
    for likeness in _LIKENESS:
        matches = match_options(old, new, partial(_key_and, likeness)).values()
        partners = {id(b): a for match in matches for a, b in zip(*match, strict=False)}
        yield from ((partners[id(offer)], offer) for offer in new if id(offer) in partners)
        old = [offer for match in matches for offer in match.old[len(match.new) :]]
        new = [offer for offer in new if id(offer) not in partners]
    yield from ((offer, None) for offer in old)
    yield from ((None, offer) for offer in new)


def _key_and(likeness: Callable[[_Offer], Hashable], offer: _Offer) -> Hashable:
    return offer.option.key, likeness(offer)


def _newer(old: _Offer | None, new: _Offer | None) -> _Offer:
    return next(filter(None, (new, old)))


def _compare(old: _Offer | None, new: _Offer | None, assets: AssetTable) -> OptionDiff:
    option = _newer(old, new).option
    amounts = (parse_amount(offer.terms["amount"]) if offer else None for offer in (old, new))
    price = PriceMove(*(assets.dollars(option.network, option.asset, a) for a in amounts))
    if old is None or new is None:
        return OptionDiff("added" if new else "removed", option.key, option.pay_to, price, {}, {})
    changes, extra = _moves(old.terms, new.terms), _moves(old.extra, new.extra)
    if None in changes.get("description", ()):
        # It may only have moved to the resource, where the eight fields grade it.
        del changes["description"]
    status: Literal["same", "changed"] = "changed" if changes else "same"
    return OptionDiff(status, option.key, option.pay_to, price, changes, extra)


def _moves(old: dict[str, str | None], new: dict[str, str | None]) -> Moves:
    values = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: move for name, move in values.items() if move[0] != move[1]}
