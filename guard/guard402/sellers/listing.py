"""Fetches a Bazaar listing, and tells how a live challenge differs from what is listed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import httpx

from guard402.model import codes, limits
from guard402.model.assets import AssetTable
from guard402.model.encoding import load_json, object_at, text_at
from guard402.model.errors import GuardError, InputError
from guard402.model.findings import Finding
from guard402.model.json_form import JsonForm
from guard402.model.money import format_dollars, is_cheaper, is_dearer, to_micros
from guard402.model.networks import network_name
from guard402.model.option import Option
from guard402.model.text import excerpt
from guard402.policy.drift.matching import match_options
from guard402.sellers.prober import Prober, Target

Kind = Literal[
    "price_higher",
    "price_lower",
    "pay_to_changed",
    "network_changed",
    "option_removed",
    "option_added",
]


class ListingCutShort(Exception):
    """The listing could not be read from `place` on. The pages before it are still good."""

    def __init__(self, place: str, problem: str) -> None:
        self.place, self.problem = place, problem


def listing_pages(target: Target, prober: Prober) -> Iterator[list[Any]]:
    """Yields each page's items. A bad first page is a GuardError, a later one ListingCutShort."""
    seconds = max(prober.seconds, limits.LISTING_PAGE_SECONDS)
    prober = replace(prober, max_bytes=limits.LISTING_PAGE_BYTES, seconds=seconds)
    previous = None
    for number in range(1, limits.LISTING_PAGES + 1):
        try:
            page = _fetch(target, prober)
            items = items_of(page)
        except GuardError as error:
            if number == 1:
                raise
            raise ListingCutShort(f"page {number}", error.message) from None
        if not items or items == previous:  # Some servers ignore the offset.
            return
        yield items
        following = _next_page(target.url, object_at(page, "pagination"), len(items))
        if following is None:
            return
        target, previous = replace(target, url=following), items
    raise ListingCutShort("the listing", f"It has over {limits.LISTING_PAGES} pages.")


def items_of(page: Any) -> list[Any]:
    holders = object_at(page), object_at(page, "data")
    found = (holder.get(name) for holder in holders for name in ("items", "resources", "data"))
    items = next((value for value in found if isinstance(value, list)), None)
    if items is None:
        fix = "For one endpoint: guard402 preflight URL"
        raise InputError("bad_listing", "It is not a Bazaar listing: it has no `items` list.", fix)
    return items


def _fetch(target: Target, prober: Prober) -> Any:
    seen = prober.probe(target)
    if seen.error and seen.error.rule in codes.CODES:
        failure = InputError if seen.error.status == "FAIL" else GuardError
        message = f"The listing cannot be fetched: {seen.error.message}."
        raise failure(seen.error.rule, message, seen.error.fix)
    if seen.status != 200:
        failure = GuardError if seen.absence().status == "INCONCLUSIVE" else InputError
        fix = "For one endpoint: guard402 preflight URL" if seen.status == 402 else ""
        raise failure("bad_listing", f"The listing's URL answered with a {seen.status}.", fix)
    if seen.raw_body is None:
        size = limits.LISTING_PAGE_BYTES // limits.MIB
        message = f"The listing's page is cut short, slow, or over {size} MiB."
        raise GuardError("bad_listing", message, "Ask for smaller pages with ?limit=100.")
    try:
        return load_json(seen.body)
    except ValueError:
        raise InputError("bad_listing", "The listing's URL did not answer with JSON.") from None


def _next_page(url: str, pagination: dict[str, Any], count: int) -> str | None:
    current = httpx.URL(url)
    cursor = text_at(pagination, "nextCursor") or text_at(pagination, "cursor")
    if cursor:
        fresh = cursor != current.params.get("cursor") and cursor.isascii() and len(cursor) < 4096
        return str(current.copy_set_param("cursor", cursor)) if fresh else None
    asked = current.params.get("offset", "0")
    offset = (int(asked) if asked.isdecimal() and len(asked) < 10 else 0) + count
    total = pagination.get("total")
    more = isinstance(total, int) and offset < total
    return str(current.copy_set_param("offset", offset)) if more else None


@dataclass(frozen=True, slots=True)
class Difference(JsonForm):
    kind: Kind
    listed: str
    live: str

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')}: listed {self.listed}, live {self.live}"


def differences(
    listed: Sequence[Option], live: Sequence[Option], assets: AssetTable
) -> list[Difference]:
    before, after = ([option for option in side if option.network] for side in (listed, live))
    if not (before and after):
        return []
    matches = match_options(before, after, _listed_key).values()
    if not any(old and new for old, new in matches):
        return [Difference("network_changed", _names(listed), _names(live))]
    found = [moved for old, new in matches if old and new for moved in _moved(old, new, assets)]
    found += [Difference("option_removed", _names(old), "none") for old, new in matches if not new]
    found += [Difference("option_added", "none", _names(new)) for old, new in matches if not old]
    return list(dict.fromkeys(found))


def listing_finding(found: Sequence[Difference]) -> Finding:
    """Fails only for a difference that could cost the buyer: price, payee or network."""
    costly = [d for d in found if d.kind in ("price_higher", "pay_to_changed", "network_changed")]
    if costly:
        return codes.LISTING.failed("; ".join(map(str, costly)))
    return codes.LISTING.passed("the live challenge keeps to its listing")


def _listed_key(option: Option) -> tuple[str, str, str]:
    """Leaves out the transfer method, because listings often drop the `extra` that names it."""
    return option.scheme.strip().lower(), option.network, option.key.asset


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
