"""x402 as MCP carries it: challenges and receipts in tool results, with no HTTP status."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, TextContent

from guard402.dialects.challenge import is_challenge
from guard402.dialects.http import challenge_in
from guard402.dialects.payload import receipt_from
from guard402.io.body import Body
from guard402.model import limits
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json, load_json, object_at
from guard402.model.errors import ChallengeError
from guard402.purchase.ports import Answer

PAYMENT_KEY = "x402/payment"
_RECEIPT_KEY = "x402/payment-response"


def challenge_of(result: Any) -> Challenge | None:
    """None for a result that asks for nothing. Raises ChallengeError."""
    for document in _error_documents(result):
        if "x402_version" in document:  # The official Python client pays this spelling too.
            document = {"x402Version": document["x402_version"]} | document
        if is_challenge(document):
            body = Body.from_memory(dump_json(document).encode(), limits.CHALLENGE_BODY_BYTES)
            return challenge_in({}, body)
    return None


def answer_to_payment(result: Any) -> Answer[Any]:
    """With the status that HTTP would give: 200 for content, 402 to ask again, else 500."""
    # A failed settlement looks like a new challenge, and has its receipt inside.
    places = [result.meta, *_error_documents(result)]
    found = next(filter(None, (object_at(place, _RECEIPT_KEY) for place in places)), None)
    receipt = receipt_from(found) if found else None
    try:
        challenge = challenge_of(result)
    except ChallengeError:
        return Answer(result, 402, receipt)
    if challenge is not None:
        return Answer(result, 402, receipt, challenge.error)
    # A result that asks for more input is no content either, so the next round pays no more.
    has_content = isinstance(result, CallToolResult) and not result.is_error
    return Answer(result, 200 if has_content else 500, receipt)


def error_result(document: dict[str, Any]) -> CallToolResult:
    text = TextContent(type="text", text=dump_json(document))
    return CallToolResult(content=[text], structured_content=document, is_error=True)


def _error_documents(result: Any) -> Iterator[dict[str, Any]]:
    """Content that merely quotes a challenge is not an error, and is never paid."""
    if not (isinstance(result, CallToolResult) and result.is_error):
        return
    yield object_at(result.structured_content)
    if result.content and isinstance(result.content[0], TextContent):
        with suppress(ValueError):
            yield object_at(load_json(result.content[0].text))
