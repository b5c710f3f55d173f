"""Delivers an alert to a JSON-lines file or a webhook."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from guard402.alerts.outbox import SinkError
from guard402.io.http import PostError, SecretUrl, import_libraries
from guard402.model import limits
from guard402.model.encoding import dump_json
from guard402.model.text import printable
from guard402.purchase.decision import Alert

_RETRY_PAUSES = (0.5, 2.0)
_SLACK_CHARACTERS = 3000  # in one block


def append_line(path: Path, alert: Alert) -> None:
    """Appends the alert as one line of JSON.

    A single write lets processes share the file, and opening it each time lets it be rotated.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "ab", buffering=0, opener=_owner_only) as file:
            file.write(dump_json(alert.to_json()).encode() + b"\n")
    except OSError as error:
        raise SinkError(f"{path}: {error.strerror}") from None


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def slack_message(alert: Alert) -> dict[str, Any]:
    """Builds the webhook's body. Slack shows the text, and `alert` is for other receivers."""
    text = escape(printable(f"guard402: {alert} {alert.fix}".strip()), quote=False)
    text = text[:_SLACK_CHARACTERS]
    return {
        "text": text,
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        ],
        "alert": alert.to_json(),
    }


def webhook(url: str) -> Callable[[Alert], None]:
    """Returns a function that posts an alert to `url`, and raises SinkError if it cannot."""
    import_libraries()
    return partial(_post, url)


def _post(url: str, alert: Alert) -> None:
    """Retries only if the receiver cannot have taken the alert, so that none arrives twice."""
    for pause in (*_RETRY_PAUSES, None):
        status = _send(url, slack_message(alert))
        if status is not None and status < 300:
            return
        if pause is None or status not in (None, 429, 500, 502, 503):
            raise SinkError(f"it answered {status}" if status else "it could not be reached")
        time.sleep(pause)


def _send(url: str, message: dict[str, Any]) -> int | None:
    """Returns the response's status, or None if no connection was made."""
    with closing(SecretUrl(url)) as receiver:
        try:
            return receiver.post(message, limits.WEBHOOK_SECONDS)[0]
        except PostError as error:
            if error.never_connected:
                return None
            raise SinkError(str(error)) from None
