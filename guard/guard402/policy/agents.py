"""An agent's own limits, which apply on top of the policy's."""

import shlex
from typing import NamedTuple

from guard402.model import reasons
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.model.settings import Cap, Settings
from guard402.policy.screening import Screening
from guard402.policy.settings import Hosts, matches


class AgentLimits(Settings):
    """`Guard.agent` describes these. None is no limit."""

    per_payment: Cap = None
    per_hour: Cap = None
    per_day: Cap = None
    per_month: Cap = None
    approve_above: Cap = None
    allow_hosts: Hosts | None = None


class StoredAgent(NamedTuple):
    name: str
    limits: AgentLimits = AgentLimits.model_construct()
    frozen: bool = False
    token_hash: str | None = None
    revision: int | None = None  # counts the changes to its row; None until it has one


def agent_command(verb: str, name: str, flags: str = "") -> str:
    """A command to paste, whatever the name holds."""
    word = shlex.quote(name)
    words = (flags, "--", word) if name.startswith("-") else (word, flags)
    return " ".join(filter(None, ("guard402 agents", verb, *words)))


def agent_setting(name: str, limit: str) -> str:
    """How a message names an agent's limit: with the command that changes it."""
    flags = f"--{limit.replace('_', '-')} {'HOSTS' if limit == 'allow_hosts' else 'DOLLARS'}"
    return f"the agent's {limit} ({agent_command('set', name, flags)})"


def host_findings(agent: StoredAgent, request: RequestFacts) -> list[Finding]:
    allowed = agent.limits.allow_hosts
    if allowed is None or any(matches(pattern, request) for pattern in allowed):
        return []
    fix = f"If the agent may pay it, add it to {agent_setting(agent.name, 'allow_hosts')}."
    return [reasons.HOST_DENIED.failed(f"agent {agent.name} may not pay this host", fix)]


def within_price_cap(agent: StoredAgent, screening: Screening) -> Screening:
    """Skips the quotes that are too dear for this agent, as the policy's own cap would."""
    cap = agent.limits.per_payment
    if cap is None:
        return screening
    return screening.capped(
        cap, f"for agent {agent.name}", agent_setting(agent.name, "per_payment")
    )
