"""How a live challenge differs from its listing."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from guard402.model import codes
from guard402.model.assets import AssetTable
from guard402.model.findings import Finding
from guard402.model.money import format_dollars, is_cheaper, is_dearer, to_micros
from guard402.model.networks import network_name
from guard402.model.option import Option
from guard402.model.text import excerpt

Kind = Literal[
    "price_higher",
    "price_lower",
    "pay_to_changed",
    "network_changed",
    "option_removed",
    "option_added",
]


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Kind
    listed: str
    live: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: listed {self.listed}, live {self.live}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def differences(
    listed: Sequence[Option], live: Sequence[Option], assets: AssetTable
) -> list[Difference]:
    old, new = _by_way(listed), _by_way(live)
    if not (old and new):
        return []
    found = [d for way in old if way in new for d in _moved(old[way], new[way], assets)]
    if not old.keys() & new.keys():
        found.append(Difference("network_changed", _names(listed), _names(live)))
        return found
    found += [Difference("option_removed", _names(old[w]), "none") for w in old if w not in new]
    found += [Difference("option_added", "none", _names(new[w])) for w in new if w not in old]
    return list(dict.fromkeys(found))


def listing_finding(found: Sequence[Difference]) -> Finding:
    costly = [d for d in found if d.kind in ("price_higher", "pay_to_changed", "network_changed")]
    if costly:
        return codes.LISTING.failed("; ".join(map(str, costly)))
    return codes.LISTING.passed("the live challenge keeps to its listing")


def _by_way(options: Sequence[Option]) -> dict[tuple[str, ...], list[Option]]:
    """Not by transfer method, since listings often drop `extra`."""
    ways: dict[tuple[str, ...], list[Option]] = {}
    for option in options:
        if option.network:
            way = option.scheme.strip().lower(), option.network, option.key.asset
            ways.setdefault(way, []).append(option)
    return ways


def _moved(old: list[Option], new: list[Option], assets: AssetTable) -> Iterator[Difference]:
    # A listing that leaves a term out makes no claim about it.
    was = min((option.amount for option in old if option.amount), default=None)
    now = min((option.amount for option in new if option.amount), default=None)
    if was and now and (is_dearer(now, was) or is_cheaper(now, was)):
        asset = assets.find(new[0].network, new[0].asset)
        shown = [
            format_dollars(to_micros(amount, asset.decimals)) if asset else f"{amount} units"
            for amount in (was, now)
        ]
        yield Difference("price_higher" if now > was else "price_lower", *shown)
    payees = {option.payee: option.pay_to for option in old if option.payee}
    strangers = [option.pay_to for option in new if option.payee not in payees]
    if payees and strangers:
        listed, live = (excerpt(", ".join(names)) for names in (payees.values(), strangers))
        yield Difference("pay_to_changed", listed, live)


def _names(options: Sequence[Option]) -> str:
    names = (f"{o.scheme} {o.asset} on {network_name(o.network)}" for o in options)
    return excerpt(", ".join(dict.fromkeys(names)), 200)
