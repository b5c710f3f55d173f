"""What an operator sets for every process at once: the freeze switch, and runs' budgets."""

from guard402.store.sql import Table


class Controls(Table):
    def frozen(self) -> bool:
        return self._value("SELECT frozen_at FROM payment_freezes") is not None

    def set_frozen(self, frozen: bool) -> None:
        self._run("DELETE FROM payment_freezes")
        if frozen:
            self._run("INSERT INTO payment_freezes (frozen_at) VALUES (?)", self._now)

    def run_budget(self, run: str) -> int | None:
        micros: int | None = self._value("SELECT micros FROM runs WHERE run = ?", run)
        return micros

    def set_run_budget(self, run: str, micros: int) -> None:
        self._run(
            "INSERT INTO runs (run, micros) VALUES (?, ?)"
            " ON CONFLICT (run) DO UPDATE SET micros = excluded.micros",
            *(run, micros),
        )
