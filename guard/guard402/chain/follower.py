"""Looks up fresh payments on the chain in the background, so that no caller waits for that.

It only saves time. What it misses is found by `resolve`, or before a refusal on budget.
"""

import os
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from guard402.chain.rpcs import Rpcs
from guard402.model.chain_evidence import MIN_SOURCES
from guard402.purchase.context import log
from guard402.purchase.payment import VERDICT_DUE_SECONDS, Purchase
from guard402.purchase.states import apply_chain_outcome
from guard402.store.ledger import SqlStore

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


class _Turn(NamedTuple):
    at: float
    pause: float


class Follower:
    """One thread, which runs only while there is a payment to follow."""

    def __init__(self, store: SqlStore, rpcs: Rpcs) -> None:
        self._store, self._rpcs = store, rpcs
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._pid, self._changed = os.getpid(), threading.Condition()
        self._turns: dict[str, _Turn] = {}
        self._is_running = False

    def follow(self, payment_id: str) -> None:
        if self._pid != os.getpid():  # A fork leaves the thread behind, and may copy its lock held.
            self._start_afresh()
        with self._changed:
            self._turns[payment_id] = _after(_FIRST_PAUSE_SECONDS)
            self._changed.notify()
            if not self._is_running:
                with suppress(RuntimeError):  # No thread can be started. The payment goes on.
                    threading.Thread(target=self._run, name="guard402-chain", daemon=True).start()
                    self._is_running = True

    def stop(self) -> None:
        if self._pid == os.getpid():
            with self._changed:
                self._turns.clear()
                self._changed.notify()

    def _run(self) -> None:
        while due := self._next_due():
            payment_id, turn = due
            pause = None
            try:
                pause = self._look(payment_id, turn.pause)
            except Exception as error:  # The other payments must still be followed.
                # Only its type, since its message may hold an RPC's URL.
                log.debug("Stopped following %s after %s", payment_id, type(error).__name__)
            with self._changed:
                if self._turns.get(payment_id) == turn:
                    del self._turns[payment_id]
                    if pause:
                        self._turns[payment_id] = _after(pause)

    def _next_due(self) -> tuple[str, _Turn] | None:
        with self._changed:
            while self._turns:
                payment_id, turn = min(self._turns.items(), key=lambda item: item[1])
                if turn.at <= time.monotonic():
                    return payment_id, turn
                self._changed.wait(turn.at - time.monotonic())
            self._is_running = False
            return None

    def _look(self, payment_id: str, last_pause: float) -> float | None:
        """Returns the pause before the next look, or None if there is no more to learn."""
        seen, now = self._store.read(lambda ledger: (ledger.payments.get(payment_id), ledger.now))
        if self._is_known(seen) or now > seen.expires_at + VERDICT_DUE_SECONDS:
            return None
        if seen.owner is not None and now < seen.expires_at:
            return last_pause  # Its call is still going, and its receipt will say where to look.
        shown = self._rpcs.outcome(seen)
        if payment_id in self._turns:  # Otherwise the guard was closed meanwhile.
            self._store.write(lambda ledger: apply_chain_outcome(ledger, seen, shown))
        return min(2 * last_pause, _LONGEST_PAUSE_SECONDS)

    def _is_known(self, purchase: Purchase) -> bool:
        may_drop = purchase.metered and self._rpcs.sources(purchase.network) >= MIN_SOURCES
        is_final = purchase.corroborated or purchase.state == "lapsed"
        return bool(is_final or (purchase.confirmed and not may_drop))


def _after(pause: float) -> _Turn:
    return _Turn(time.monotonic() + pause, pause)
