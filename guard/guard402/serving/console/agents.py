"""The Agents view: each agent's limits, and how much of them it has used."""

from collections.abc import Mapping
from typing import Any

from guard402.facade.guard import Guard
from guard402.reports.usage import agent_usage
from guard402.serving.console.paging import Page, sought_in
from guard402.store.ledger import SqlLedger


def agents_view(guard: Guard, query: Mapping[str, str]) -> dict[str, Any]:
    sought = sought_in(query)
    today = {row.key: row for row in guard.spend("agent", since="today", until="today").rows}

    def read(ledger: SqlLedger) -> dict[str, Any]:
        page = Page.asked_in(query, ledger.agents.count(sought))
        agents = [
            (agent, today.get(agent.name), agent_usage(ledger, guard.policy, agent))
            for agent in ledger.agents.page(sought, page.size, page.offset)
        ]
        return {"page": page, "sought": sought, "agents": agents}

    return guard._store.read(read)
