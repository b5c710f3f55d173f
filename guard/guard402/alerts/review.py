"""`guard402 alerts`: the record as people read it, and a test of each sink."""

import json
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from guard402.alerts.settings import AlertSinks
from guard402.alerts.sinks import Sink, SinkError, sinks_of
from guard402.model import reasons
from guard402.model.errors import InputError
from guard402.model.json_form import Json, JsonForm
from guard402.model.times import utc
from guard402.purchase.decision import Alert
from guard402.store import StoreLocation, store_at
from guard402.store.alerts import Alerts, Delivery, DeliveryState, Message, StoredAlert


@dataclass(frozen=True, slots=True)
class DeliveryStatus(JsonForm):
    sink: str  # "file" or "webhook"
    configured: bool  # False for a sink of another config or machine
    state: DeliveryState
    tries: int
    tried_at: datetime | None
    problem: str | None  # why it is not sent
    not_before: datetime | None


@dataclass(frozen=True, slots=True)
class ListedAlert(JsonForm):
    id: str
    first_at: datetime
    last_at: datetime
    times: int
    alert: Json  # as it was first raised
    deliveries: list[DeliveryStatus]


@dataclass(frozen=True, slots=True)
class SinkTest(JsonForm):
    sink: str
    sent: bool
    problem: str | None = None
    fix: str | None = None


def list_alerts(location: StoreLocation, settings: AlertSinks, limit: int) -> list[ListedAlert]:
    """The latest alerts, oldest first. It sends nothing."""
    own = {sink.id for sink in sinks_of(settings)}
    with closing(store_at(location)) as store:
        stored = store.read(lambda ledger: Alerts(ledger.transaction).latest(limit))
    return [_listed(alert, own) for alert in stored]


def _listed(stored: StoredAlert, own: set[str]) -> ListedAlert:
    return ListedAlert(
        id=stored.message.id,
        first_at=utc(stored.first_at),
        last_at=utc(stored.last_at),
        times=stored.times,
        alert=json.loads(stored.message.document),
        deliveries=[_status(delivery, own) for delivery in stored.deliveries],
    )


def _status(delivery: Delivery, own: set[str]) -> DeliveryStatus:
    return DeliveryStatus(
        sink=delivery.sink.partition(":")[0],
        configured=delivery.sink in own,
        state=delivery.state,
        tries=delivery.tries,
        tried_at=utc(delivery.tried_at) if delivery.tried_at else None,
        problem=(delivery.problem or None) if delivery.tries else "it has not been tried yet",
        not_before=utc(delivery.not_before) if delivery.not_before else None,
    )


def send_test_alert(settings: AlertSinks) -> list[SinkTest]:
    """Tries each sink once, now. The store is left out, so nothing is queued or sent later."""
    sinks, reason = sinks_of(settings), reasons.ALERT_TEST
    if not sinks:
        fix = 'Add webhook = "https://…" or file = "alerts.jsonl" under [alerts] in the config.'
        raise InputError("bad_setting", "No webhook or file is set for alerts.", fix)
    alert = Alert(reason.slug, "guard402 alerts --test", "alerts will arrive here", reason.fix)
    return [_test(sink, Message.of(alert)) for sink in sinks]


def _test(sink: Sink, message: Message) -> SinkTest:
    try:
        sink.deliver(message)
    except SinkError as error:
        return SinkTest(sink.kind, False, str(error), error.fix)
    return SinkTest(sink.kind, True)
