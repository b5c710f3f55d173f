"""Takes alerts to the store in the background, and has a sender take them on to each sink."""

import logging
import math
import os
import threading
import weakref
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from guard402.alerts.settings import AlertSinks
from guard402.alerts.storing import borrowed, write
from guard402.alerts.workers import Workers
from guard402.model import limits, reasons
from guard402.model.errors import StoreError
from guard402.purchase.decision import Alert
from guard402.store.alerts import Alerts, Message
from guard402.store.ledger import SqlLedger, SqlStore

if TYPE_CHECKING:
    from guard402.alerts.sender import Sender

log = logging.getLogger("guard402")

_ALERTS_A_WRITE = 20  # A payment may have to wait for one write.
_COUNTING_SECONDS = 10.0  # Repeats are gathered for this long, so that a loop costs few writes.
# The store has just failed, and an ending process has no time to wait for it again.
_ABOUT_THE_STORE = {reasons.STORE_UNAVAILABLE.slug, reasons.UNRECORDED.slug}


class Outbox:
    """From the start, it sends what earlier processes left for its sinks.

    A forked child begins with nothing queued, since its parent sees to that.
    """

    def __init__(self, store: SqlStore, settings: AlertSinks) -> None:
        self._store, self._settings = store, settings
        self._queues: dict[int, _Queue] = {}  # by process
        weakref.finalize(self, _stop, self._queues).atexit = False
        if settings.file or settings.webhook:
            self.send_waiting()

    @property
    def sink_ids(self) -> list[str]:
        return self._queue.sink_ids

    def put(self, alert: Alert, key: str, *, is_repeat: bool, is_advisory: bool) -> None:
        """Never blocks. Alerts with one `key` are the same. A repeat is only counted."""
        queue = self._queue
        queue.workers.resume()
        raised = _Raised(alert, key, 1, is_repeat)
        if is_advisory:
            # A seller's harmless oddity comes with each payment. In the store it would add a write
            # to each, and it would flood a chat.
            queue.send_unrecorded(raised, only="file")
        elif alert.code in _ABOUT_THE_STORE:
            queue.send_unrecorded(raised)
        else:
            queue.put(raised)

    def send_waiting(self) -> None:
        self._queue.wake_senders()

    def close(self) -> None:
        """Waits briefly for what is due. A slow sink goes on in the background."""
        if queue := self._queues.get(os.getpid()):
            queue.close()

    @property
    def _queue(self) -> "_Queue":
        pid = os.getpid()
        if pid not in self._queues:
            self._queues.setdefault(pid, _Queue(self._store, self._senders()))
        return self._queues[pid]

    def _senders(self) -> "list[Sender]":
        if not (self._settings.file or self._settings.webhook):
            return []
        from guard402.alerts.sender import Sender
        from guard402.alerts.sinks import sinks_of

        # A forked child keeps its parent's sinks, even if it has moved to another folder.
        parent = next(iter(self._queues.values()), None)
        sinks = [s.sink for s in parent.senders] if parent else sinks_of(self._settings)
        return [Sender(self._store, sink) for sink in sinks]


def _stop(queues: "dict[int, _Queue]") -> None:
    if queue := queues.get(os.getpid()):
        queue.workers.stop()


class _Raised(NamedTuple):
    alert: Alert
    key: str
    times: int
    is_repeat: bool  # of one that this process has raised before


class _Queue:
    """One process's alerts that are not stored yet. A slow sink does not keep them waiting."""

    def __init__(self, store: SqlStore, senders: "list[Sender]") -> None:
        self._store, self.senders = store, senders
        self.sink_ids = [sender.sink.id for sender in senders]
        self._raised: dict[str, _Raised] = {}
        self._dropped = 0
        self._lock = threading.RLock()
        self.workers = Workers([self._record, *(sender.send for sender in senders)])

    def put(self, raised: _Raised) -> None:
        with self._lock:
            if first := self._raised.get(raised.key):
                is_repeat = first.is_repeat and raised.is_repeat
                raised = first._replace(times=first.times + 1, is_repeat=is_repeat)
            self._raised[raised.key] = raised
            if len(self._raised) > limits.QUEUED_ALERTS:
                del self._raised[next(iter(self._raised))]
                self._dropped += 1
        self.workers.wake(self._record, _COUNTING_SECONDS if raised.is_repeat else 0)

    def send_unrecorded(self, raised: _Raised, only: str | None = None) -> None:
        """Passes the store by, for all sinks or for `only` one kind."""
        for sender in self.senders:
            if not raised.is_repeat and only in (None, sender.sink.kind):
                sender.unrecorded.append(Message.of(raised.alert))
                self.workers.wake(sender.send)

    def wake_senders(self) -> None:
        for sender in self.senders:
            self.workers.wake(sender.send)

    def close(self) -> None:
        if self._raised:
            self.workers.wake(self._record)
        self.workers.stop()
        self.workers.wait(limits.ALERT_CLOSE_SECONDS)

    def _record(self) -> float:
        raised = self._take()
        try:
            while raised:
                with borrowed(self._store) as store:
                    write(store, partial(self._record_all, raised[:_ALERTS_A_WRITE]))
                del raised[:_ALERTS_A_WRITE]
                self.wake_senders()
        except StoreError:
            for each in raised:
                self.send_unrecorded(each)
        return math.inf

    def _take(self) -> list[_Raised]:
        with self._lock:
            raised, self._raised = self._raised, {}
            dropped, self._dropped = self._dropped, 0
        if dropped:
            log.warning("The record of alerts fell behind, and missed %d.", dropped)
        return list(raised.values())

    def _record_all(self, batch: list[_Raised], ledger: SqlLedger) -> None:
        alerts = Alerts(ledger.transaction)
        for raised in batch:
            alerts.record(raised.alert, raised.key, self.sink_ids, raised.times)
