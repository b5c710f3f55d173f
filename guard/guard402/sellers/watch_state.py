"""What the store remembers of each watched request."""

import json
from typing import NamedTuple

from guard402.model.encoding import dump_json
from guard402.sellers.change_tracker import TrackedTerms
from guard402.sellers.watch_news import Outage, PriceSwings
from guard402.store.sql import Table


class WatchState(NamedTuple):
    terms: TrackedTerms
    outage: Outage
    swings: PriceSwings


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
        return WatchState(TrackedTerms(**saved), outage, swings)

    def put(self, request: str, state: WatchState) -> None:
        saved = state.terms._asdict() | {
            "outage": state.outage._asdict(),
            "swings": state.swings._asdict(),
        }
        self._change(
            "INSERT INTO watches (request, state) VALUES (?, ?)"
            " ON CONFLICT (request) DO UPDATE SET state = excluded.state",
            *(request, dump_json(saved)),
        )


UNWATCHED = WatchState(TrackedTerms(), Outage(), PriceSwings())
