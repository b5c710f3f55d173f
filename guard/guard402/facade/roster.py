"""`guard402 agents`: the stored agents, and their tokens."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from guard402.facade.agent import Agent
from guard402.facade.guard import Guard
from guard402.facade.run import Run
from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.limits import DAY
from guard402.model.money import Dollars, to_decimal
from guard402.model.text import quoted
from guard402.policy.agents import AgentLimits, StoredAgent, agent_command

TOKEN_PREFIX = "g402_"
TOKEN_PATTERN = re.compile(f"{TOKEN_PREFIX}[0-9a-f]{{48}}")


@dataclass(frozen=True, slots=True)
class AgentSummary(JsonForm):
    """`spent` is the real dollars that count in the rolling day."""

    name: str
    frozen: bool
    has_token: bool
    spent: Decimal
    per_payment: Decimal | None
    per_hour: Decimal | None
    per_day: Decimal | None
    per_month: Decimal | None
    approve_above: Decimal | None
    allow_hosts: tuple[str, ...] | None


def list_agents(guard: Guard) -> list[AgentSummary]:
    agents, spent = guard._store.read(
        lambda ledger: (ledger.agents.all(), ledger.tallies.spent_by_agents(DAY))
    )
    return [_summary(agent, to_decimal(spent.get(agent.name, 0))) for agent in agents]


def summary_of(agent: Agent) -> AgentSummary:
    return _summary(agent._stored(), agent.budgets()[0].spent)


def _summary(agent: StoredAgent, spent: Decimal) -> AgentSummary:
    has_token = agent.token_hash is not None
    return AgentSummary(agent.name, agent.frozen, has_token, spent, **agent.limits.model_dump())


def known_agent(guard: Guard, name: str) -> Agent:
    """For commands that make no agent. A misspelt name must not look frozen, or look unused."""
    agent = agent_named(guard, name)
    if agent._stored().revision is None:
        message = f"There is no agent {quoted(agent.name)}."
        raise InputError("unknown_agent", message, "To list them: guard402 agents")
    return agent


def agent_named(guard: Guard, name: str) -> Agent:
    """Stores nothing. Spaces around the name are stray, unless a stored agent has them."""
    bare = name.strip()
    is_exact = bare != name and guard._store.read(
        lambda ledger: ledger.agents.get(name).revision is not None
    )
    return Agent(guard._books, name if is_exact else bare)


def payer_named(
    guard: Guard, agent: str | None, run: str | None, budget: Dollars | None = None
) -> Guard | Agent | Run:
    """Whoever a command's `--agent` and `--run` name."""
    owner = guard if agent is None else agent_named(guard, agent)
    if own_run := guard._books.scopes.own_run(run):
        return owner.run(own_run, budget)
    if run:
        guard.run(run, budget)  # It is the default run, so only its budget needs setting.
    return owner


def add_agent(guard: Guard, name: str, limits: Mapping[str, Any]) -> tuple[Agent, str]:
    """Returns the new agent and its token."""
    agent, own_limits, token = agent_named(guard, name), AgentLimits(**limits), new_token()

    def create(stored: StoredAgent) -> StoredAgent:
        if stored.revision is not None:
            fix = f"To change its limits: {agent_command('set', agent.name, '--per-day DOLLARS')}"
            raise InputError(
                "agent_exists", f"There is an agent {quoted(agent.name)} already.", fix
            )
        return stored._replace(limits=own_limits, token_hash=_hash(token))

    agent._change(create)
    return agent, token


def replace_token(agent: Agent) -> str:
    token = new_token()
    agent._change(lambda stored: stored._replace(token_hash=_hash(token)))
    return token


def agent_with_token(guard: Guard, token: str) -> StoredAgent | None:
    return guard._store.read(lambda ledger: ledger.agents.with_token(_hash(token)))


def revoke_token(agent: Agent) -> None:
    agent._change(lambda stored: stored._replace(token_hash=None))


def new_token() -> str:
    return f"{TOKEN_PREFIX}{secrets.token_hex(24)}"


def _hash(token: str) -> str:
    """A token is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()
