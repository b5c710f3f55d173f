"""Sends each alert to the log and to `on_alert`."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from guard402.checks import reasons
from guard402.checks.rules import RULES
from guard402.purchase.decision import Alert

log = logging.getLogger("guard402")

_QUIET_SECONDS = 600
_REMEMBERED = 1024
# These are raised once for each change, so a repeat is a change back and forth.
_ALWAYS = {
    reason.slug
    for reason in (
        reasons.PRICE_CHANGE,
        reasons.TERMS_CHANGE,
        reasons.NEW_PAYEE,
        reasons.BUDGET_LOW,
    )
}
_ADVISORY = {rule.RULE.slug for rule in RULES if rule.RULE.effect == "advisory"}


class Dispatcher:
    def __init__(self, on_alert: Callable[[Alert], Any] | None) -> None:
        self._on_alert = on_alert
        self._sent: dict[tuple[str | None, ...], float] = {}
        self._lock = threading.Lock()

    def __call__(self, alert: Alert) -> Any:
        """Returns what `on_alert` does, for the caller to await if it must."""
        if alert.code not in _ALWAYS and self._is_repeat(alert):
            return None
        log.log(logging.INFO if alert.code in _ADVISORY else logging.WARNING, "%s", alert)
        return self._on_alert(alert) if self._on_alert else None

    def _is_repeat(self, alert: Alert) -> bool:
        """A runaway loop meets the same refusal many times a second."""
        key, now = (alert.code, alert.endpoint, alert.message, alert.hold_id), time.monotonic()
        with self._lock:
            if key in self._sent and now - self._sent[key] < _QUIET_SECONDS:
                return True
            self._sent[key] = now
            if len(self._sent) > _REMEMBERED:
                del self._sent[next(iter(self._sent))]
        return False
