"""What the console's buttons do. Each is a command's own function, and returns what to tell."""

from collections.abc import Callable, Mapping

from guard402.facade import approvals
from guard402.facade.guard import Guard
from guard402.facade.roster import known_agent
from guard402.purchase.decision import Decision, price_of

Query = Mapping[str, str]

_STILL_CASHABLE = "A signature that was already sent can be cashed until it expires."


def _approve(guard: Guard, query: Query) -> str:
    hold = approvals.approve(guard._store, query.get("hold", ""), query.get("shown", ""))
    return f"Approved {_terms(hold)}. A call that is waiting goes on. Otherwise, repeat it."


def _deny(guard: Guard, query: Query) -> str:
    hold = approvals.deny(guard._store, query.get("hold", ""), query.get("shown", ""))
    return f"Denied {_terms(hold)}, for a day. To take it back: guard402 approve {hold.id}"


def _terms(hold: Decision) -> str:
    return f"{price_of(hold)} for {hold.endpoint}"


def _freeze(guard: Guard, query: Query) -> str:
    guard.freeze()
    return f"All payments are frozen. {_STILL_CASHABLE}"


def _unfreeze(guard: Guard, query: Query) -> str:
    guard.unfreeze()
    return "Payments are allowed."


def _freeze_agent(guard: Guard, query: Query) -> str:
    agent = known_agent(guard, query.get("agent", ""))
    agent.freeze()
    return f"Agent {agent.name} is frozen. {_STILL_CASHABLE}"


def _unfreeze_agent(guard: Guard, query: Query) -> str:
    agent = known_agent(guard, query.get("agent", ""))
    agent.unfreeze()
    return f"Agent {agent.name} is no longer frozen."


ACTIONS: dict[str, Callable[[Guard, Query], str]] = {
    "approve": _approve,
    "deny": _deny,
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "freeze-agent": _freeze_agent,
    "unfreeze-agent": _unfreeze_agent,
}
