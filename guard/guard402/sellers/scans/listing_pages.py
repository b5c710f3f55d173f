"""Fetches a Bazaar listing, page by page."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx

from guard402.model import codes, limits
from guard402.model.encoding import load_json, object_at, text_at
from guard402.model.errors import GuardError, InputError
from guard402.sellers.prober import Prober, Target


class ListingCutShort(Exception):
    """The pages before `place` stand."""

    def __init__(self, place: str, problem: str) -> None:
        self.place, self.problem = place, problem


def listing_pages(url: str, prober: Prober) -> Iterator[list[Any]]:
    """The items of each. Raises GuardError for the first page, and ListingCutShort after it."""
    seconds = max(prober.seconds, limits.LISTING_PAGE_SECONDS)
    prober = replace(prober, max_bytes=limits.LISTING_PAGE_BYTES, seconds=seconds)
    previous = None
    for number in range(1, limits.LISTING_PAGES + 1):
        try:
            page = _fetch(url, prober)
            items = items_of(page)
        except GuardError as error:
            if number == 1:
                raise
            raise ListingCutShort(f"page {number}", error.message) from None
        if not items or items == previous:  # Some servers ignore the offset.
            return
        yield items
        following = _next_page(url, object_at(page, "pagination"), len(items))
        if following is None:
            return
        url, previous = following, items
    raise ListingCutShort("the listing", f"It has over {limits.LISTING_PAGES} pages.")


def items_of(page: Any) -> list[Any]:
    items = object_at(page).get("items", object_at(page).get("resources"))
    if not isinstance(items, list):
        fix = "For one endpoint: guard402 preflight URL"
        raise InputError("bad_listing", "It is not a Bazaar listing: it has no `items` list.", fix)
    return items


def _fetch(url: str, prober: Prober) -> Any:
    seen = prober.probe(Target.of(url))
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
