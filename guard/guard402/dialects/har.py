"""Finds the 402 in a HAR, the file in which a browser or a proxy saves its traffic."""

import base64
from typing import Any

from guard402.dialects.challenge import challenge_header
from guard402.dialects.http import PAYMENT_HEADERS
from guard402.model.encoding import object_at, text_at
from guard402.model.text import excerpt

_PAYMENTS = {name.lower() for name in PAYMENT_HEADERS.values()}


def is_har(document: Any) -> bool:
    return isinstance(object_at(document, "log").get("entries"), list)


def paywall_in(har: dict[str, Any]) -> dict[str, Any]:
    """Returns its last 402 in the submission form. Raises ValueError if that is in doubt."""
    paywalls = [e for e in har["log"]["entries"] if object_at(e, "response").get("status") == 402]
    # A 402 to a payment is a rejection, which need not repeat the terms.
    unpaid = [entry for entry in paywalls if _PAYMENTS.isdisjoint(_headers(entry, "request"))]
    urls = list(dict.fromkeys(text_at(object_at(e, "request"), "url") for e in unpaid or paywalls))
    if not urls:
        raise ValueError("it is a HAR in which no answer is a 402")
    if len(urls) > 1:
        first, second = (excerpt(url.partition("?")[0].rpartition("@")[2], 80) for url in urls[:2])
        raise ValueError(
            f"it is a HAR with 402s for {len(urls)} URLs, such as {first} and {second}, "
            "so export only the request that you mean"
        )
    return _submission((unpaid or paywalls)[-1])


def _submission(entry: dict[str, Any]) -> dict[str, Any]:
    request, content = object_at(entry, "request"), object_at(entry, "response", "content")
    body = text_at(content, "text")
    if content.get("encoding") == "base64":
        body = base64.b64decode(body).decode(errors="replace")
    header = challenge_header(_headers(entry, "response"), body.encode(errors="replace"))
    if not (header or body):
        raise ValueError("it is a HAR whose 402 has no body, so export it with content")
    asked = {"method": text_at(request, "method"), "url": text_at(request, "url")}
    return {"status": 402, "body": body, "payment_required_header": header} | asked


def _headers(entry: Any, side: str) -> dict[str, str]:
    listed = object_at(entry, side).get("headers")
    pairs = map(object_at, listed if isinstance(listed, list) else [])
    return {text_at(pair, "name").lower(): text_at(pair, "value") for pair in pairs}
