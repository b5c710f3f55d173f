"""A webhook on loopback, and the rules that each chat service documents for its bodies."""

import json
import re

from tests.rig.waiting import wait_until


def until(condition):
    return wait_until(condition, seconds=40)


class Hook:
    """`answer` is a status, or a function of the body that gives one, maybe with headers."""

    def __init__(self, stall, path="/s3cret", answer=200):
        self.url, self.answer, self.tried, self.taken = stall.url + path, answer, [], []
        stall.routes[path] = self._respond

    def _respond(self, request):
        body = json.loads(request.body)
        self.tried.append(body)
        answer = self.answer(body) if callable(self.answer) else self.answer
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status < 300:
            self.taken.append(body)
        return status, headers, b"" if status < 300 else self.url.encode()

    @property
    def messages(self):
        return [body["alert"]["message"] for body in self.taken]

    @property
    def codes(self):
        return [body["alert"]["code"] for body in self.taken]


# Each of these fails on a body that the service would refuse, or in which anything would be live.
# It returns the text that a reader would see.


def shown_by_slack(body):
    (block,) = body["blocks"]
    assert block == {
        "type": "section",
        "text": {"type": "plain_text", "text": body["text"], "emoji": False},
    }
    assert 1 <= len(body["text"]) <= 3000
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", body["text"])
    assert (body["mrkdwn"], body["parse"], body.get("link_names")) == (False, "none", None)
    assert body["unfurl_links"] is body["unfurl_media"] is False
    return body["text"].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def shown_by_discord(body):
    assert set(body) <= {"content", "username", "tts", "embeds", "allowed_mentions", "flags"}
    assert len(body["content"].encode("utf-16-le")) <= 2 * 2000
    assert body["allowed_mentions"] == {"parse": []} and body["flags"] == 4  # SUPPRESS_EMBEDS
    return re.fullmatch("```\n([^`]+)\n```", body["content"])[1]


def shown_by_teams(body):
    (attachment,) = body["attachments"]
    assert (body["type"], attachment["contentUrl"]) == ("message", None)
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert len(json.dumps(body)) <= 28_000 and "msteams" not in card  # which mentions need
    assert (card["type"], card["version"]) == ("AdaptiveCard", "1.2")
    (block,) = card["body"]
    (run,) = block["inlines"]
    assert (block["type"], run["type"], "{{" in run["text"]) == ("RichTextBlock", "TextRun", False)
    return run["text"]


SERVICES = {"slack": shown_by_slack, "discord": shown_by_discord, "teams": shown_by_teams}
