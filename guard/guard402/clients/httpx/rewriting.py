"""A 402 that the guard has read, made whole again for its caller."""

from typing import Any

from guard402.dialects.narrowing import narrowed_body, narrowed_header
from guard402.io.body import Body
from guard402.model.challenge import CHALLENGE_HEADER, Challenge
from guard402.model.encoding import dump_json, encode_header
from guard402.model.option import Option

_FRAMING = (b"content-encoding", b"content-length", b"transfer-encoding")


def with_body(library: Any, response: Any, content: bytes) -> Any:
    headers = [pair for pair in response.headers.raw if pair[0].lower() not in _FRAMING]
    return library.Response(402, headers=headers, content=content)


def narrowed(library: Any, response: Any, body: Body, challenge: Challenge, option: Option) -> Any:
    """With only the option that another payer may sign."""
    header, document = narrowed_header(challenge, option), narrowed_body(challenge, option)
    # A body that might hold options which we could not read must not reach the payer.
    harmless = body.content if not body.problem and b"accepts" not in body.content else b"{}"
    rewritten = with_body(library, response, dump_json(document).encode() if document else harmless)
    rewritten.headers.pop(CHALLENGE_HEADER, None)
    if header:
        rewritten.headers[CHALLENGE_HEADER] = encode_header(header)
    return rewritten
