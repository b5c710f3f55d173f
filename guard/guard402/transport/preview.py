"""The decision on a response that the caller already has."""

import sys
import time
from typing import Any

from guard402.checks import reasons
from guard402.protocol import limits
from guard402.protocol.challenge import Challenge
from guard402.protocol.errors import ChallengeError
from guard402.protocol.request import describe_request
from guard402.purchase.decision import Decision, decide
from guard402.purchase.flow import Flow
from guard402.transport.exchange import Wiring
from guard402.wire.body import read_body
from guard402.wire.challenge import challenge_in, unreadable
from guard402.wire.runtime import SYNC, run_sync


def preview(wiring: Wiring, response: Any) -> Decision:
    request = response.request
    try:
        content = request.content
    except RuntimeError:  # A streamed body is gone by now.
        content = b""
    facts = describe_request(
        request.method, str(request.url), dict(request.headers.items()), [content]
    )
    try:
        challenge = _challenge(response) if response.status_code == 402 else None
    except ChallengeError as error:
        return decide("refuse", facts.endpoint, [unreadable(error)])
    if challenge is None:
        message = f"the answer is a {response.status_code} with no x402 challenge"
        return decide("refuse", facts.endpoint, [reasons.NOT_X402.failed(message)])
    return run_sync(Flow(wiring.buyer, SYNC, facts, challenge, wiring.account).preview())


def _challenge(response: Any) -> Challenge | None:
    """A response that is still streaming is read here, within the limits."""
    deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
    library = sys.modules[type(response).__module__.partition(".")[0]]  # httpx or httpx2
    reading = read_body(library, SYNC, response, limits.CHALLENGE_BODY_BYTES, deadline)
    return challenge_in(response.headers, run_sync(reading))
