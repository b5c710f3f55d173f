"""The `steps` table: what a run cost besides its payments. No budget counts it."""

import json
from typing import Any

from guard402.protocol.encoding import dump_json
from guard402.store.sql import Table


class Steps(Table):
    def add(self, run: str, step: dict[str, Any]) -> bool:
        """False if the run has a step or a payment with that id."""
        if self._value("SELECT 1 FROM payments WHERE id = ?", step["id"]):
            return False
        sql = "INSERT INTO steps (run, id, step) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        return bool(self._run(sql, run, step["id"], dump_json(step)).rowcount)

    def of_run(self, run: str) -> list[dict[str, Any]]:
        rows = self._run("SELECT step FROM steps WHERE run = ? ORDER BY seq", run)
        return [json.loads(step) for (step,) in rows]
