"""Fills a throw-away store for `guard402 demo --console`, by really paying sandbox sellers."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import httpx

from guard402 import Decision, Guard, GuardError, Policy
from guard402.testing import SandboxSeller, throwaway_guard

_DAYS = 29
_DAY = 86_400
_POLICY = Policy(per_day="3", per_month="25", deny_hosts=["coupons.example"])
_AGENTS: dict[str, dict[str, Any]] = {
    "researcher": {"per_day": "1", "per_month": "10"},
    "designer": {"per_day": "1.50", "approve_above": "0.50"},
    "support-bot": {"per_hour": "0.05", "per_day": "0.25", "per_payment": "0.02"},
    "old-crawler": {"per_day": "0.10", "allow_hosts": ["search.example"]},
}
_SEARCH = "https://search.example/v1/search"
_WEATHER = "https://weather.example/forecast"
_NEWS = "https://news.example/headlines"
_IMAGES = "https://images.example/generate"
_VIDEO = "https://video.example/render"
_COUPONS = "https://coupons.example/deals"
_RATES = "https://rates.example/fx"  # It is only ever looked at.
_PRICES = {
    **{_SEARCH: "0.01", _WEATHER: "0.002", _NEWS: "0.02", _IMAGES: "0.08"},
    **{_VIDEO: "0.75", _COUPONS: "0.05", _RATES: "0.004"},
}
# Who calls what, and at most how often in a day.
_HABITS = (
    ("researcher", _SEARCH, 5),
    ("researcher", _NEWS, 2),
    ("designer", _IMAGES, 3),
    ("support-bot", _WEATHER, 3),
)


class Market:
    """The demo's sellers, and the agents that buy from them."""

    def __init__(self, guard: Guard, looker: Guard) -> None:
        self.guard, self._looker = guard, looker
        self._sellers = {url: SandboxSeller(price) for url, price in _PRICES.items()}
        self._held: list[Decision] = []

    def fill(self) -> None:
        for name, limits in _AGENTS.items():
            self.guard.agent(name, **limits)
        habits, real_time = random.Random(402), time.time
        for days_ago in range(_DAYS, -1, -1):
            # The store and the sellers must agree on the date, or signatures would have expired.
            with patch("time.time", lambda ago=days_ago * _DAY + 300: real_time() - ago):
                self._change_terms(days_ago)
                for agent, url, most in _HABITS:
                    self._buy(agent, url, times=habits.randint(1, most))
                self._look_at(_RATES)
                for hold in self.guard.holds():
                    self.guard.approve(hold.id or "")
        self._make_trouble()
        self._held = self.guard.holds()

    def repeat_answered(self) -> None:
        """Repeats each request whose hold was answered, as its agent would."""
        before, self._held = self._held, self.guard.holds()
        for hold in before:
            if hold not in self._held:
                self._buy(hold.agent, hold.endpoint.partition(" ")[2], hold.task)

    def _change_terms(self, days_ago: int) -> None:
        match days_ago:
            case 16:
                self._sellers[_SEARCH].reprice("0.012")
                self._sellers[_RATES].reprice("0.005")
            case 12:
                self._buy("old-crawler", _SEARCH, times=12)
                self.guard.agent("old-crawler").freeze()
            case 9:
                self._sellers[_SEARCH].swap_payee()
                self._sellers[_RATES].swap_payee()
            case 5:
                self._sellers[_SEARCH].reprice("0.009")
                self._sellers[_RATES].reprice("0.007")

    def _make_trouble(self) -> None:
        self._buy("support-bot", _WEATHER, times=30)
        self._buy("researcher", _SEARCH, "market-survey", times=2)
        self._buy("designer", _IMAGES, "logo", times=2)
        self._buy("researcher", _NEWS, "morning-brief")
        self._sellers[_IMAGES].lose_answers(status=502)
        self._buy("designer", _IMAGES, "banner")
        self._buy("researcher", _COUPONS, times=2)
        self._sellers[_SEARCH].reprice("0.04")
        self._buy("researcher", _SEARCH, "market-survey", times=3)
        self._sellers[_NEWS].swap_payee()
        self._buy("researcher", _NEWS, "morning-brief")
        self._buy("designer", _VIDEO, "launch-teaser")

    def _buy(self, agent: str | None, url: str, task: str | None = None, times: int = 1) -> None:
        with self._client(self.guard, url) as client, self.guard.scope(agent=agent, task=task):
            for _ in range(times):
                with suppress(GuardError):  # The console shows what was held or refused.
                    client.get(url)

    def _look_at(self, url: str) -> None:
        with self._client(self._looker, url) as client:
            client.get(url)

    def _client(self, guard: Guard, url: str) -> httpx.Client:
        return guard.wrap(httpx.Client(transport=self._sellers[url].transport()))


@contextmanager
def filled_market() -> Iterator[Market]:
    with TemporaryDirectory(prefix="guard402-") as folder:
        store = Path(folder, "ledger.sqlite3")
        with (
            throwaway_guard(_POLICY, store=store) as guard,
            throwaway_guard(store=store, check_only=True, approver=lambda decision: True) as looker,
        ):
            market = Market(guard, looker)
            market.fill()
            yield market
