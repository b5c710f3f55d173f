"""A guard's store and scopes, as the guard, its agents and its runs all use them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from guard402.chain.rpcs import Rpcs
from guard402.clients.binding import Binding
from guard402.facade.scopes import Scopes
from guard402.model.errors import InputError
from guard402.model.labels import run_key
from guard402.model.progress import Progress
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Ports
from guard402.store.ledger import SqlStore
from guard402.store.selection import Selection

if TYPE_CHECKING:
    from guard402.reports.audit import Audit
    from guard402.reports.dates import When
    from guard402.reports.refused import Refused
    from guard402.reports.spending import Grouping, Spending
    from guard402.reports.usage import BudgetUsage


@dataclass(frozen=True, slots=True)
class Books:
    ports: Ports
    store: SqlStore
    rpcs: Rpcs
    scopes: Scopes
    on_error: Literal["raise", "respond"]

    def binding(self, agent: str | None = None, run: str | None = None) -> Binding:
        return Binding(self.ports, self.scopes.attribution(agent, run), self.on_error)

    def select(
        self,
        since: "When | None" = None,
        until: "When | None" = None,
        host: str | None = None,
        agent: str | None = None,
        run: str | None = None,
        undelivered: bool = False,
    ) -> Selection:
        """Reads a user's filters. "Today" is by the store's clock, which dates the payments."""
        from guard402.reports.filters import read_host, read_period

        which = Selection()
        if since is not None or until is not None:
            which = read_period(since, until, self.store.read(lambda ledger: ledger.now))
        host = None if host is None else read_host(host)
        return which._replace(host=host, agent=agent, run_id=run, undelivered=undelivered)

    def spend(self, by: "Grouping", which: Selection) -> "Spending":
        from guard402.reports.spending import spending

        return spending(self.store, by, which)

    def refused(self, which: Selection, by: str | None = None) -> "Refused":
        """By reason, host and agent, or by one of them."""
        from guard402.reports.refused import REFUSED_BY, refused

        return refused(self.store, which, REFUSED_BY if by is None else [by])

    def payments(self, which: Selection, limit: int | None = None) -> Iterator[Payment]:
        """Reads a page at a time, as it is iterated."""
        return (purchase.to_payment() for purchase in self.store.payments(which, limit))

    def budgets(self, agent: str | None, run_id: str | None) -> "list[BudgetUsage]":
        from guard402.reports.usage import usage

        run = run_key(agent, run_id) if run_id else self.scopes.default_run
        rows = self.store.read(lambda ledger: usage(ledger, self.ports.policy, agent, run))
        return [replace(row, kept=not self.ports.check_only) for row in rows]

    def audit(self, on_progress: Progress) -> "Audit":
        from guard402.reports.audit import Audit

        return Audit(self.store, self.rpcs, self.ports.policy, on_progress)


def no_budgets(setting: str) -> InputError:
    return InputError(
        "bad_setting",
        f"With check_only, guard402 does not see what is paid, so {setting} cannot be kept.",
        "Remove that budget, or let guard402 sign.",
    )
