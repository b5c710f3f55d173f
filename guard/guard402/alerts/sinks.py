"""Delivers one alert to a JSON-lines file or a webhook."""

import json
import os
import platform
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from guard402.alerts.bodies import BODIES, format_for
from guard402.alerts.settings import AlertSinks, WebhookFormat
from guard402.io.http import Posted, PostError, SecretUrl, import_libraries
from guard402.io.rate_limits import seconds_asked
from guard402.model import limits
from guard402.model.digests import digest
from guard402.model.text import printable
from guard402.store.alerts import Message

NO_ANSWER = "it gave no answer"

_LATE_SECONDS = 60
_MOST_TIMEOUTS = 6
_PASSING = (408, 425, 429)  # with every 5xx
_URL_FIX = "Check that alerts.webhook is the whole URL, and that it has not been revoked."
_BODY_FIX = 'Set alerts.webhook_format to what the receiver takes: "slack", "discord" or "teams".'
_REACH_FIX = "Check that the receiver is up, and that this machine or its proxy can reach it."


class SinkError(Exception):
    """A sink did not take an alert. The message holds no secret, so it is safe to store.

    Attributes:
        is_final: Another try would end the same way.
        may_be_the_alert: The sink is up, and might take another alert.
        retry_after: The seconds for which the sink asked to be left alone.
    """

    def __init__(
        self,
        message: str,
        fix: str,
        *,
        is_final: bool = False,
        may_be_the_alert: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self.fix, self.is_final = fix, is_final
        self.may_be_the_alert, self.retry_after = may_be_the_alert, retry_after


class Sink(Protocol):
    kind: str
    id: str  # its kind, a colon and a digest. It is the same in each process that has this sink.

    def deliver(self, message: Message, number: int = 1) -> None:
        """Blocks, and raises SinkError. `number` says which try this is."""


def sinks_of(settings: AlertSinks) -> list[Sink]:
    sinks: list[Sink] = [FileSink(settings.file)] if settings.file else []
    if settings.webhook:
        sinks.append(Webhook(settings.webhook, settings.webhook_format))
    return sinks


class FileSink:
    kind = "file"

    def __init__(self, name: str) -> None:
        self._path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - never raises
        # The machines of a fleet share a store, and each has its own file at this path.
        self.id = f"file:{digest(platform.node(), str(self._path))}"

    def deliver(self, message: Message, number: int = 1) -> None:
        """One write lets processes share the file, and opening it each time lets it be rotated."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._path, "ab", buffering=0, opener=_owner_only) as file:
                file.write(message.document.encode() + b"\n")
        except OSError as error:
            fix = "Set alerts.file to a file that this user can write."
            raise SinkError(printable(f"{self._path}: {error.strerror}"), fix) from None


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Webhook:
    kind = "webhook"

    def __init__(self, url: str, body_format: WebhookFormat | None) -> None:
        import_libraries()
        self.id = f"webhook:{digest(url)}"
        body_format = body_format or format_for(_host(url))
        self._body = BODIES[body_format]
        self._url = _for_discord(url) if body_format == "discord" else url

    def deliver(self, message: Message, number: int = 1) -> None:
        # Each try waits longer, or a slow receiver would get the same alert for ever.
        seconds = limits.WEBHOOK_SECONDS * min(number, _MOST_TIMEOUTS)
        with closing(SecretUrl(self._url)) as receiver:
            try:
                answer = receiver.post(self._body(_text(message), message), seconds)
            except PostError as error:
                raise SinkError(NO_ANSWER if error.timed_out else str(error), _REACH_FIX) from None
        if answer.status >= 300:
            raise _refusal(answer)


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:  # The post will fail too, and say so without the URL.
        return ""


def _for_discord(url: str) -> str:
    """Asks Discord to answer only once it has saved the message.

    Its endpoint for Slack's bodies cannot turn mentions off, so its own is used instead.
    """
    path, _, query = url.partition("#")[0].partition("?")
    others = [pair for pair in query.split("&") if pair and not pair.startswith("wait=")]
    return f"{path.removesuffix('/slack')}?{'&'.join([*others, 'wait=true'])}"


def _text(message: Message) -> str:
    """A chat shows when a message came, so a late one says when it was raised."""
    at = json.loads(message.document)["at"]
    is_late = time.time() - datetime.fromisoformat(at).timestamp() > _LATE_SECONDS
    return f"guard402{f', at {at}' if is_late else ''}: {message.text}"


def _refusal(answer: Posted) -> SinkError:
    """Only the status is told, since the body of an error may repeat the URL."""
    said = f"it answered {answer.status}"
    if answer.status < 500 and answer.status not in _PASSING:
        fix = _BODY_FIX if answer.status in (400, 413, 415, 422) else _URL_FIX
        return SinkError(said, fix, is_final=True)
    pause = seconds_asked(answer.retry_after, limits.WEBHOOK_PAUSE_SECONDS)
    fix = "The receiver is busy or failing. Try again later."
    is_suspect = answer.status == 500 and not pause
    return SinkError(said, fix, may_be_the_alert=is_suspect, retry_after=pause)
