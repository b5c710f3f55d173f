"""The decision on a response that the caller already has."""

from guard402.clients.binding import Binding
from guard402.dialects.dialect import Reply, find_challenge
from guard402.dialects.other_protocols import other_demand
from guard402.dialects.registry import HTTP_DIALECTS
from guard402.io.runtime import SYNC, run_sync
from guard402.model import reasons
from guard402.model.errors import ChallengeError
from guard402.model.request import RequestFacts
from guard402.purchase.decision import Decision, decide
from guard402.purchase.flow import Flow


def decide_on(binding: Binding, request: RequestFacts, reply: Reply) -> Decision:
    try:
        found = find_challenge(HTTP_DIALECTS, reply) if reply.status == 402 else None
    except ChallengeError as error:
        return decide("refuse", request.endpoint, [reasons.unreadable(error)])
    if found is None:
        message = f"the answer is a {reply.status} with no x402 challenge"
        if demand := other_demand(reply.fields, reply.body.content):
            message += f": {demand}"
        return decide("refuse", request.endpoint, [reasons.NOT_X402.failed(message)])
    dialect, challenge = found
    flow = Flow(binding.ports, SYNC, request, challenge, dialect, binding.attribution)
    return run_sync(flow.preview())
