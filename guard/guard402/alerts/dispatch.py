"""Gives each alert to the log and to `on_alert` at once, and to the outbox for the other sinks."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from guard402.alerts.outbox import Outbox
from guard402.alerts.settings import AlertSinks
from guard402.model import reasons
from guard402.model.digests import digest
from guard402.model.errors import InputError
from guard402.policy.rules import all_rules
from guard402.purchase.decision import Alert
from guard402.schemes.registry import SCHEMES
from guard402.store.ledger import SqlStore

log = logging.getLogger("guard402")

_QUIET_SECONDS = 600
_REMEMBERED = 1024
# These alerts are raised once for each change, so a repeat is a new change and is never dropped.
_ALWAYS = {reasons.PRICE_CHANGE.slug, reasons.TERMS_CHANGE.slug, reasons.NEW_PAYEE.slug}
_ADVISORY = {rule.RULE.slug for rule in all_rules(SCHEMES) if rule.RULE.effect == "advisory"}


class Dispatcher:
    """The log and `on_alert` belong to this process, so it drops their repeats itself."""

    def __init__(
        self, on_alert: Callable[[Alert], Any] | None, sinks: AlertSinks | None, store: SqlStore
    ) -> None:
        sinks = AlertSinks.model_construct() if sinks is None else sinks
        if not isinstance(sinks, AlertSinks):
            raise InputError("bad_setting", "alerts must be a guard402.AlertSinks.")
        self._on_alert, self._logging = on_alert, sinks.log
        self._outbox = Outbox(store, sinks)
        self._sent: dict[str, float] = {}
        # Each process has its own lock, since a fork may copy a lock while it is held.
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self, alert: Alert) -> Any:
        """Never waits for the store or a sink. Returns `on_alert`'s result, maybe awaitable."""
        key = digest(alert.code, alert.endpoint, alert.message, alert.hold_id, alert.agent)
        is_repeat = alert.code not in _ALWAYS and self._is_repeat(key)
        advisory = alert.code in _ADVISORY
        self._outbox.put(alert, key, is_repeat=is_repeat, is_advisory=advisory)
        if is_repeat:
            return None
        if self._logging:
            log.log(logging.INFO if advisory else logging.WARNING, "%s", alert)
        return self._on_alert(alert) if self._on_alert else None

    def close(self) -> None:
        self._outbox.close()

    def _is_repeat(self, key: str) -> bool:
        """Repeats are dropped because a runaway loop is refused many times a second."""
        now = time.monotonic()
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if key in self._sent and now - self._sent[key] < _QUIET_SECONDS:
                return True
            self._sent[key] = now
            if len(self._sent) > _REMEMBERED:
                del self._sent[next(iter(self._sent))]
        return False
