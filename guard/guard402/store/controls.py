"""What an operator sets for every process at once: the freeze switch, and runs' budgets."""

from guard402.store.sql import Table


class Controls(Table):
    def frozen(self) -> bool:
        return self._value("SELECT frozen_at FROM payment_freezes") is not None

    def require_unfrozen(self) -> None:
        self._require("NOT EXISTS (SELECT 1 FROM payment_freezes)")

    def set_frozen(self, frozen: bool) -> None:
        self._change("DELETE FROM payment_freezes")
        if frozen:
            self._change("INSERT INTO payment_freezes (frozen_at) VALUES (?)", self._now)

    def run_budget(self, run: str) -> int | None:
        micros: int | None = self._value("SELECT micros FROM runs WHERE run = ?", run)
        return micros

    def require_run_budget(self, run: str, micros: int | None) -> None:
        sql = "COALESCE((SELECT micros FROM runs WHERE run = ?), -1) = ?"
        self._require(sql, run, -1 if micros is None else micros)

    def set_run_budget(self, run: str, micros: int) -> None:
        self._change(
            "INSERT INTO runs (run, micros) VALUES (?, ?)"
            " ON CONFLICT (run) DO UPDATE SET micros = excluded.micros",
            *(run, micros),
        )
