"""Takes one sink's alerts from the store, oldest first, and delivers each.

A sender claims a delivery under a lease before it sends, and notes the outcome afterwards. Other
processes leave the sink alone meanwhile. If the sender dies, so does its lease, and the next one
sends that alert again.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from guard402.alerts.sinks import NO_ANSWER, Sink, SinkError
from guard402.alerts.storing import borrowed, write
from guard402.alerts.workers import AWAITED_PAUSE_SECONDS
from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.purchase.ledger import Lease
from guard402.store.alerts import Alerts, Delivery, Message
from guard402.store.ledger import SqlLedger, SqlStore

log = logging.getLogger("guard402")

# After each failed try. An ending process sits out the first two.
_PAUSES = (0.5, AWAITED_PAUSE_SECONDS, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0)
_IDLE_SECONDS = 60.0  # between looks for what other processes have left
_BLOCKED_SECONDS = 5.0  # while another process is sending, or the store is down
_CLAIM_SECONDS = 120.0  # A sender that lives and takes longer than this has been suspended.
_PERSISTENT_TRIES = 3
_SILENCE_SECONDS = 60.0
_MOST_PASSED_OVER = 3


class Sender:
    """One thread at a time calls `send`."""

    def __init__(self, store: SqlStore, sink: Sink) -> None:
        self._store, self.sink = store, sink
        # Advisories, and what the store could not take. These end with the process.
        self.unrecorded: deque[Message] = deque(maxlen=limits.QUEUED_ALERTS)
        self._unrecorded_tries = 0
        self._lease: Lease | None = None
        self._unsaved: Callable[[SqlLedger], None] | None = None  # writes the last try's outcome
        self._resume_at = 0.0  # on the monotonic clock

    def send(self) -> float:
        """Sends what it can, and returns the seconds until it should be called again."""
        if not self._pause_left:
            self._send_unrecorded()
        if self._pause_left:
            return self._pause_left
        try:
            with borrowed(self._store) as store:
                return self._send_stored(store)
        except StoreError:
            return _BLOCKED_SECONDS

    @property
    def _pause_left(self) -> float:
        return max(self._resume_at - time.monotonic(), 0)

    def _send_unrecorded(self) -> None:
        while self.unrecorded:
            message = self.unrecorded.popleft()
            self._unrecorded_tries += 1
            error = self._try(message, self._unrecorded_tries)
            if error and not error.is_final:
                self.unrecorded.appendleft(message)
                self._back_off(self._unrecorded_tries, error)
                return
            self._unrecorded_tries = 0

    def _send_stored(self, store: SqlStore) -> float:
        """If one alert keeps getting a 500, the next is tried, to tell whose fault that is."""
        self._save(store)
        passed_over: list[int] = []
        to_blame: list[int] = []
        while True:
            claimed = self._claim_next(store, after=max(passed_over, default=0))
            if not isinstance(claimed, tuple):
                return self._pause_left or claimed
            message, delivery = claimed
            error = self._try(message, delivery.tries, is_to_blame=delivery.seq in to_blame)
            self._unsaved = partial(_note_outcome, delivery, error)
            self._save(store)
            if error is None or error.is_final:
                to_blame += () if error else passed_over
                passed_over, self._resume_at = [], 0
                continue
            self._back_off(delivery.tries, error)
            is_suspect = error.may_be_the_alert and delivery.tries >= _PERSISTENT_TRIES
            if not is_suspect or len(passed_over) == _MOST_PASSED_OVER:
                return self._pause_left
            passed_over.append(delivery.seq)

    def _claim_next(self, store: SqlStore, after: int) -> tuple[Message, Delivery] | float:
        """Returns what to send, or else the seconds until there may be something."""
        found = write(store, partial(self._next, after, None))
        if not isinstance(found, tuple):
            return found
        lease = store.lease()  # only now, since on PostgreSQL it takes a connection
        lease.take()
        try:
            found = write(store, partial(self._next, after, lease.id))
            self._lease = lease if isinstance(found, tuple) else None
        finally:
            if self._lease is None:
                lease.release()
        return found

    def _next(
        self, after: int, lease_id: str | None, ledger: SqlLedger
    ) -> tuple[Message, Delivery] | float:
        alerts, now = Alerts(ledger.transaction), ledger.now
        found = alerts.next_for(self.sink.id, after)
        if found is None:
            return _IDLE_SECONDS
        message, before = found
        is_recent = now - (before.tried_at or 0) < _CLAIM_SECONDS
        if before.lease and is_recent and ledger.is_alive(before.lease):
            return _BLOCKED_SECONDS
        if before.not_before > now:
            return before.not_before - now
        # This stands if no answer comes. A sink that keeps hanging then gets a rest from all
        # processes, or each short command would wait for it.
        hangs = before.problem == NO_ANSWER and before.tries >= _PERSISTENT_TRIES
        claimed = before._replace(
            tries=before.tries + 1,
            tried_at=now,
            problem=NO_ANSWER,
            not_before=now + _SILENCE_SECONDS if hangs else 0,
            lease=lease_id,
        )
        if lease_id:
            alerts.claim(before, claimed)
        return message, claimed

    def _try(self, message: Message, number: int, is_to_blame: bool = False) -> SinkError | None:
        try:
            self.sink.deliver(message, number)
        except SinkError as error:
            error.is_final |= is_to_blame and error.may_be_the_alert
            if error.is_final or number == 1:
                then = "" if error.is_final else ", and will be tried again"
                text = "An alert did not reach the %s (%s)%s: %s"
                log.warning(text, self.sink.kind, error, then, message.text)
            return error
        return None

    def _back_off(self, tries: int, error: SinkError) -> None:
        pause = max(_PAUSES[min(tries, len(_PAUSES)) - 1], error.retry_after)
        self._resume_at = time.monotonic() + pause

    def _save(self, store: SqlStore) -> None:
        """The lease is kept until this succeeds, so that nobody sends the alert again meanwhile."""
        if self._unsaved:
            write(store, self._unsaved)
        if self._lease:
            self._lease.release()
        self._unsaved = self._lease = None


def _note_outcome(delivery: Delivery, error: SinkError | None, ledger: SqlLedger) -> None:
    ended = delivery._replace(lease=None, problem=str(error or ""))
    if error is None or error.is_final:
        ended = ended._replace(state="refused" if error else "sent", not_before=0)
    elif ended.problem != NO_ANSWER:
        # Only the sink's own wish binds other processes. A new one need not sit out our guess.
        ended = ended._replace(not_before=error.retry_after and ledger.now + error.retry_after)
    Alerts(ledger.transaction).update(ended)
