"""What the store remembers of each watched request."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from guard402.model import limits
from guard402.model.encoding import dump_json
from guard402.sellers.change_tracker import TrackedTerms
from guard402.sellers.watch_news import Outage, PriceSwings
from guard402.store.sql import Table

_AUDIENCE_SECONDS = 8 * limits.DAY  # so that a weekly job stays in it


class WatchState(NamedTuple):
    terms: TrackedTerms
    outage: Outage
    swings: PriceSwings
    # When a watcher with each sink last looked. Only one watcher sees a change, and it tells all.
    audience: Mapping[str, float]

    def watched_for(self, sinks: Iterable[str], now: float) -> Self:
        others = {sink: at for sink, at in self.audience.items() if now - at < _AUDIENCE_SECONDS}
        return self._replace(audience=others | dict.fromkeys(sinks, now))


class Watches(Table):
    """The `watches` table."""

    def get(self, request: str) -> WatchState | None:
        """Also makes the transaction depend on this state, so that only one watcher alerts."""
        sql = "SELECT state FROM watches WHERE request = ?"
        text = self._value(sql, request)
        self._require(f"COALESCE(({sql}), '') = ?", request, text or "")
        if not text:
            return None
        saved = json.loads(text)  # Format 4 has only the terms.
        outage, swings = Outage(**saved.pop("outage", {})), PriceSwings(**saved.pop("swings", {}))
        audience = saved.pop("audience", {})
        return WatchState(TrackedTerms(**saved), outage, swings, audience)

    def put(self, request: str, state: WatchState) -> None:
        saved = state.terms._asdict() | {
            "outage": state.outage._asdict(),
            "swings": state.swings._asdict(),
            "audience": state.audience,
        }
        self._change(
            "INSERT INTO watches (request, state) VALUES (?, ?)"
            " ON CONFLICT (request) DO UPDATE SET state = excluded.state",
            *(request, dump_json(saved)),
        )


UNWATCHED = WatchState(TrackedTerms(), Outage(), PriceSwings(), {})
