"""The decision on a response that the caller already has."""

import sys
import time
from typing import Any

from guard402.clients.binding import Binding
from guard402.dialects.http import challenge_in
from guard402.io.body import read_body
from guard402.io.runtime import SYNC, run_sync
from guard402.model import limits, reasons
from guard402.model.challenge import Challenge
from guard402.model.errors import ChallengeError
from guard402.model.reasons import unreadable
from guard402.model.request import describe_request
from guard402.purchase.decision import Decision, decide
from guard402.purchase.flow import Flow


def preview(binding: Binding, response: Any) -> Decision:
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
    return run_sync(Flow(binding.ports, SYNC, facts, challenge, binding.attribution).preview())


def _challenge(response: Any) -> Challenge | None:
    """A response that is still streaming is read here, within the limits."""
    deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
    library = sys.modules[type(response).__module__.partition(".")[0]]  # httpx or httpx2
    reading = read_body(library, SYNC, response, limits.CHALLENGE_BODY_BYTES, deadline)
    return challenge_in(response.headers, run_sync(reading))
