"""The body that each chat service takes. A seller's text cannot mention, link or format in any."""

import json
from collections.abc import Callable
from html import escape

from guard402.alerts.settings import WebhookFormat
from guard402.model.encoding import dump_json
from guard402.model.json_form import Json
from guard402.store.alerts import Message

_SLACK_CHARACTERS = 3000  # in one block
_DISCORD_CHARACTERS = 2000
_TEAMS_BYTES = 28_000  # in the whole body
_TEAMS_CHARACTERS = 2000  # JSON may spend six bytes on each.
_TAIL_CHARACTERS = 500
_SUPPRESS_EMBEDS = 1 << 2

_DOMAINS: dict[WebhookFormat, tuple[str, ...]] = {
    "discord": ("discord.com", "discordapp.com"),
    "teams": ("api.powerplatform.com", "logic.azure.com", "webhook.office.com"),
}


def format_for(host: str) -> WebhookFormat:
    dotted = f".{host.lower().rstrip('.')}"
    for name, domains in _DOMAINS.items():
        if any(dotted.endswith(f".{domain}") for domain in domains):
            return name
    return "slack"


def _slack(text: str, message: Message) -> Json:
    text = _fit(text, _SLACK_CHARACTERS, lambda character: escape(character, quote=False))
    return {
        "text": text,
        "mrkdwn": False,
        "parse": "none",
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        ],
        # Slack ignores these two. They are for a receiver of the user's own.
        "alert": json.loads(message.document),
        "alert_id": message.id,
    }


def _discord(text: str, message: Message) -> Json:
    """Discord has no plain text. Nothing is live in a code block, and only backticks end one."""
    fenced = "```\n{}\n```".format
    text = _fit(text.replace("`", "'"), _DISCORD_CHARACTERS - len(fenced("")))
    return {"content": fenced(text), "allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}


def _teams(text: str, message: Message) -> Json:
    """A TextRun reads no Markdown, unlike a TextBlock. It does run {{DATE(…)}} and {{TIME(…)}}."""
    shown = _fit(text, _TEAMS_CHARACTERS, lambda character: character.replace("{", "{ "))
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": shown}]}],
    }
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    body = {"type": "message", "attachments": [attachment]}
    # Release 0.1.0 sent Slack's body to these hosts too, and a user's workflow may read it.
    both = _slack(text, message) | body
    return both if len(dump_json(both).encode()) <= _TEAMS_BYTES else body


BODIES: dict[WebhookFormat, Callable[[str, Message], Json]] = {
    "slack": _slack,
    "discord": _discord,
    "teams": _teams,
}


def _fit(text: str, limit: int, spell: Callable[[str], str] = str) -> str:
    """Spells each character, and cuts from the middle, since the end says what to do."""
    pieces = [spell(character) for character in text]
    if len(_within(pieces, limit)) == len(pieces):
        return "".join(pieces)
    head = _within(pieces, limit - _TAIL_CHARACTERS - 1)
    tail = _within(pieces[::-1], _TAIL_CHARACTERS)[::-1]
    return "".join([*head, "…", *tail])


def _within(pieces: list[str], limit: int) -> list[str]:
    """The first pieces that fit. An emoji counts twice, as it does in UTF-16."""
    for count, piece in enumerate(pieces):
        limit -= len(piece.encode("utf-16-le")) // 2
        if limit < 0:
            return pieces[:count]
    return pieces
