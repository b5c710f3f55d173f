"""The `agents` table."""

import json
from functools import lru_cache
from typing import Any

from guard402.model import limits
from guard402.policy.agents import AgentLimits, StoredAgent
from guard402.store.sql import Table, containing

_COLUMNS = "name, limits, frozen, token_hash, revision"
_EVERY_BUDGET = json.dumps(dict.fromkeys(("per_hour", "per_day", "per_month"), limits.MAX_DOLLARS))


class Agents(Table):
    def get(self, name: str) -> StoredAgent:
        row = self._row(f"SELECT {_COLUMNS} FROM agents WHERE name = ?", name)
        if row is None and self._transaction.is_rehearsal:
            # So that whichever totals it needs are asked for in this same round trip.
            return StoredAgent(name, _limits(_EVERY_BUDGET))
        return StoredAgent(name) if row is None else _agent(row)

    def with_token(self, token_hash: str) -> StoredAgent | None:
        row = self._row(f"SELECT {_COLUMNS} FROM agents WHERE token_hash = ?", token_hash)
        return None if row is None else _agent(row)

    def all(self) -> list[StoredAgent]:
        return sorted(map(_agent, self._rows(f"SELECT {_COLUMNS} FROM agents")))

    def count(self, text: str) -> int:
        """How many have `text` in their name."""
        where, pattern = containing("name", text)
        return int(self._value(f"SELECT COUNT(*) FROM agents WHERE {where}", pattern) or 0)

    def page(self, text: str, count: int, offset: int) -> list[StoredAgent]:
        where, pattern = containing("name", text)
        sql = f"SELECT {_COLUMNS} FROM agents WHERE {where} ORDER BY name LIMIT ? OFFSET ?"
        return list(map(_agent, self._rows(sql, pattern, count, offset)))

    def require_unchanged(self, agent: StoredAgent) -> None:
        sql = "COALESCE((SELECT revision FROM agents WHERE name = ?), 0) = ?"
        self._require(sql, agent.name, agent.revision or 0)

    def enrol(self, agent: StoredAgent) -> None:
        if agent.revision is None:
            self._change("INSERT INTO agents (name) VALUES (?) ON CONFLICT DO NOTHING", agent.name)

    def change(self, old: StoredAgent, new: StoredAgent) -> None:
        self.enrol(old)
        if new != old:
            self._change_a_row(
                "UPDATE agents SET limits = ?, frozen = ?, token_hash = ?, revision = revision + 1"
                " WHERE name = ? AND revision = ?",
                *(new.limits.model_dump_json(exclude_none=True), new.frozen, new.token_hash),
                *(old.name, old.revision or 0),
            )


def _agent(row: Any) -> StoredAgent:
    name, own_limits, frozen, token_hash, revision = row
    return StoredAgent(name, _limits(own_limits), bool(frozen), token_hash, revision)


@lru_cache(maxsize=256)  # Most agents have the same few limits.
def _limits(text: str) -> AgentLimits:
    return AgentLimits(**json.loads(text))
