"""The record of alerts, and of each one's delivery to each sink."""

import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from guard402.model import limits
from guard402.model.encoding import dump_json
from guard402.model.text import printable
from guard402.purchase.decision import Alert
from guard402.store.sql import Table

DeliveryState = Literal["waiting", "sent", "refused"]


class Message(NamedTuple):
    """An alert as it is stored, and as sinks get it."""

    id: str
    text: str  # for a person
    document: str  # `Alert.to_json`, as text

    @classmethod
    def of(cls, alert: Alert) -> Self:
        text = printable(f"{alert} {alert.fix}".strip())
        return cls(f"a_{secrets.token_hex(8)}", text, dump_json(alert.to_json()))


class Delivery(NamedTuple):
    """How far one alert has got on its way to one sink."""

    seq: int
    sink: str
    state: DeliveryState
    tries: int
    tried_at: float | None
    problem: str  # why the last try failed
    not_before: float  # Until then, no process tries.
    lease: str | None  # of the process that is sending it


class StoredAlert(NamedTuple):
    message: Message
    first_at: float
    last_at: float
    times: int
    deliveries: list[Delivery]


_DELIVERY = ", ".join(f"d.{name}" for name in Delivery._fields)
_LATEST = "SELECT id FROM alerts WHERE key = ? ORDER BY seq DESC LIMIT 1"


class Alerts(Table):
    def record(self, alert: Alert, key: str, sinks: Iterable[str], times: int = 1) -> None:
        """Adds the alert, or counts it if it is a repeat. Each of `sinks` gets it once."""
        # A hold's id ends with the hold, so a silence does not show that it was over.
        quiet = limits.ALERT_REMINDER_SECONDS if alert.hold_id else limits.ALERT_QUIET_SECONDS
        recent = "SELECT id FROM alerts WHERE key = ? AND first_at > ? AND last_at > ?"
        values = key, self._now - limits.ALERT_REMINDER_SECONDS, self._now - quiet
        if known := self._value(f"{recent} ORDER BY seq DESC", *values):
            self.count_again(key, times)
            self._queue(known, sinks)
        else:
            self._require(f"NOT EXISTS ({recent})", *values)
            self.add(alert, key, sinks, times)

    def add(self, alert: Alert, key: str, sinks: Iterable[str], times: int = 1) -> None:
        """Adds an alert that is known to be news."""
        message = Message.of(alert)
        self._change(
            "INSERT INTO alerts (id, text, document, key, first_at, last_at, times)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(*message, key, self._now, self._now, times),
        )
        self._queue(message.id, sinks)
        self._drop("first_at <= ?", self._oldest)
        surplus = "seq <= (SELECT seq FROM alerts ORDER BY seq DESC LIMIT 1 OFFSET ?)"
        self._drop(surplus, limits.STORED_ALERTS)

    def count_again(self, key: str, times: int = 1) -> None:
        sql = f"UPDATE alerts SET times = times + ?, last_at = ? WHERE id = ({_LATEST})"
        self._change(sql, times, self._now, key)

    def next_for(self, sink: str, after: int) -> tuple[Message, Delivery] | None:
        """The oldest that waits for `sink`, among the deliveries whose `seq` is over `after`."""
        row = self._row(
            f"SELECT a.id, a.text, a.document, {_DELIVERY}"
            " FROM alert_deliveries d JOIN alerts a ON a.id = d.alert"
            " WHERE d.sink = ? AND d.state = 'waiting' AND d.seq > ? AND a.first_at > ?"
            " ORDER BY d.seq LIMIT 1",
            *(sink, after, self._oldest),
        )
        return (Message(*row[:3]), Delivery(*row[3:])) if row else None

    def claim(self, before: Delivery, claimed: Delivery) -> None:
        """Stops the commit if another process has touched the delivery since it was read."""
        self._require(
            "EXISTS (SELECT 1 FROM alert_deliveries"
            " WHERE seq = ? AND state = 'waiting' AND tries = ? AND COALESCE(lease, '') = ?)",
            *(before.seq, before.tries, before.lease or ""),
        )
        self.update(claimed)

    def update(self, delivery: Delivery) -> None:
        self._change(
            "UPDATE alert_deliveries SET state = ?, tries = ?, tried_at = ?, problem = ?,"
            " not_before = ?, lease = ? WHERE seq = ? AND sink = ? AND state = 'waiting'",
            *(*delivery[2:], delivery.seq, delivery.sink),
        )

    def latest(self, count: int) -> list[StoredAlert]:
        """The newest `count` alerts, oldest first."""
        rows = self._rows(
            f"SELECT a.id, a.text, a.document, a.first_at, a.last_at, a.times, {_DELIVERY}"
            " FROM (SELECT * FROM alerts WHERE first_at > ? ORDER BY seq DESC LIMIT ?) a"
            " LEFT JOIN alert_deliveries d ON d.alert = a.id ORDER BY a.seq, d.seq",
            *(self._oldest, min(count, limits.STORED_ALERTS)),
        )
        alerts: dict[str, StoredAlert] = {}
        for row in rows:
            first_at, last_at, times = row[3:6]
            stored = StoredAlert(Message(*row[:3]), first_at, last_at, times, [])
            deliveries = alerts.setdefault(stored.message.id, stored).deliveries
            if row[6] is not None:
                deliveries.append(Delivery(*row[6:]))
        return list(alerts.values())

    @property
    def _oldest(self) -> float:
        return self._now - limits.STORED_ALERT_SECONDS

    def _queue(self, alert_id: str, sinks: Iterable[str]) -> None:
        for sink in sinks:
            self._change(
                "INSERT INTO alert_deliveries (alert, sink) SELECT id, ? FROM alerts WHERE id = ?"
                " ON CONFLICT (alert, sink) DO NOTHING",
                *(sink, alert_id),
            )

    def _drop(self, condition: str, value: float) -> None:
        dropped = f"SELECT id FROM alerts WHERE {condition}"
        self._change(f"DELETE FROM alert_deliveries WHERE alert IN ({dropped})", value)
        self._change(f"DELETE FROM alerts WHERE {condition}", value)
