"""Where alerts go besides `on_alert`."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from guard402.model.settings import LowerCase, Settings

WebhookFormat = Literal["slack", "discord", "teams"]

_WEB_URL = re.compile(r"(?i)https?://[^\s/?#]+\S*")


def _path(value: object) -> object:
    if not isinstance(value, str | os.PathLike):
        return value
    text = os.fspath(value).strip()
    if not text or "://" in text or "\0" in text:
        raise ValueError("It must be the path of a file.")
    return text


def _url(text: str) -> str:
    if not _WEB_URL.fullmatch(text):
        raise ValueError("It must be an http or https URL.")
    return text


class AlertSinks(Settings):
    """Where alerts go besides `on_alert`. This is the `[alerts]` table of the config.

    Attributes:
        log: Whether to write alerts to the `guard402` logger.
        file: The path of a file that gets one line of JSON for each alert.
        webhook: A URL that gets each alert, except advisory ones. It is left out of `repr`, since
            anyone who knows it can post.
        webhook_format: `slack`, `discord` or `teams`. By default the webhook's host decides, and
            any other host gets Slack's body.

    Raises:
        InputError: A setting is unknown or invalid.
    """

    log: bool = True
    file: Annotated[str, BeforeValidator(_path)] | None = None
    webhook: Annotated[str, AfterValidator(_url)] | None = Field(default=None, repr=False)
    webhook_format: Annotated[WebhookFormat, LowerCase] | None = None

    if TYPE_CHECKING:

        def __init__(self, /, **settings: Any) -> None: ...
