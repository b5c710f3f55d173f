"""Finds the x402 challenge in a 402 whose body was read within limits."""

from typing import Any

from guard402.dialects.challenge import over_limit, read_challenge
from guard402.io.body import Body
from guard402.model import limits
from guard402.model.challenge import CHALLENGE_HEADER, Challenge


def challenge_in(headers: Any, body: Body) -> Challenge | None:
    """None for a 402 that is not x402. Raises ChallengeError. A good header needs no body."""
    header = headers.get(CHALLENGE_HEADER)
    if header or body.problem is None:
        return read_challenge(header, None if body.problem else body.content)
    content_type = headers.get("content-type", "json").lower()
    if "json" not in content_type and not body.content.lstrip().startswith(b"{"):
        return None  # A long or slow page, which was never going to be a challenge.
    if body.problem == "too_large":
        size = limits.CHALLENGE_BODY_BYTES // limits.MIB
        raise over_limit(f"its 402 body is over the limit of {size} MiB")
    if body.problem == "too_slow":
        seconds = limits.CHALLENGE_READ_SECONDS
        raise over_limit(f"its 402 body missed the deadline: {seconds:g} s, or the read timeout")
    return None
