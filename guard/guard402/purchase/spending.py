"""Holds a payment to the budgets, inside a ledger transaction."""

from dataclasses import dataclass, field

from guard402.model import limits, reasons
from guard402.model.findings import Finding
from guard402.model.money import cap_micros, format_dollars
from guard402.policy import budgets
from guard402.policy.budgets import Budget, Scope
from guard402.policy.screening import Quote
from guard402.policy.settings import HostPolicy, Policy
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Attribution


@dataclass(slots=True)
class BudgetCheck:
    stops: list[Finding] = field(default_factory=list)
    full: list[Scope] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)  # due once the payment is committed


@dataclass(frozen=True, slots=True)
class Spending:
    policy: Policy
    host: str
    host_policy: HostPolicy
    attribution: Attribution

    def room(self, ledger: Ledger, quote: Quote, earlier: Purchase | None) -> BudgetCheck:
        """Whether one more signature fits, for a new purchase or for the `earlier` one."""
        check = BudgetCheck(stops=[] if earlier else self._rate(ledger))
        for budget in self._budgets(ledger, quote.asset.testnet, earlier):
            spent = ledger.tallies.spent(budget.scope)
            extra = _extra(quote.micros, earlier, budget.scope, ledger.now)
            if spent + extra > budget.micros:
                spent -= ledger.tallies.misdated(budget.scope, self.policy.max_validity)
            if extra and spent + extra > budget.micros:
                at_risk = min(ledger.tallies.at_risk(budget.scope), spent)
                check.stops.append(budgets.shortfall(budget, spent, extra, at_risk))
                check.full.append(budget.scope)
            check.warnings += budgets.low_warning(budget, spent, spent + extra)
        self._check_undelivered(ledger, quote, earlier, check)
        return check

    def _check_undelivered(
        self, ledger: Ledger, quote: Quote, earlier: Purchase | None, check: BudgetCheck
    ) -> None:
        if self.policy.undelivered_per_host is None:
            return
        cap = cap_micros(self.policy.undelivered_per_host)
        scope = Scope("host", self.host, limits.DAY, quote.asset.testnet)
        failed, extra = (
            ledger.tallies.failed(scope),
            _extra(quote.micros, earlier, scope, ledger.now),
        )
        if failed and failed + extra > cap:
            failed -= ledger.tallies.misdated(scope, self.policy.max_validity, only_failed=True)
        # A seller that has failed nothing is never blocked, even if one price is over the cap.
        if failed and extra and failed + extra > cap:
            message = (
                f"it has failed to deliver {format_dollars(failed)} of purchases in a day, which "
                f"leaves no room for {format_dollars(extra)} under {format_dollars(cap)}"
            )
            check.stops.append(reasons.UNDELIVERED.failed(message))
            check.full.append(scope)

    def _budgets(self, ledger: Ledger, testnet: bool, earlier: Purchase | None) -> list[Budget]:
        found = [
            *budgets.overall_budgets(self.policy, testnet),
            *budgets.host_budget(self.policy, self.host_policy.per_day, self.host, testnet),
            *(budget for budget in self.attribution.budgets if budget.scope.testnet == testnet),
        ]
        # A purchase stays booked to the run that began it, whichever run retries it.
        for run in dict.fromkeys((self.attribution.run, earlier.run if earlier else None)):
            if run is not None:
                own = ledger.controls.run_budget(run)
                found += budgets.run_budget(self.policy, own, run, testnet)
        return found

    def _rate(self, ledger: Ledger) -> list[Finding]:
        limit = self.policy.payments_per_minute
        oldest = ledger.payments.nth_latest_time(limit) if limit else None
        # After the clock is set back, the last payments lie in the future, perhaps by days.
        if oldest is None or abs(ledger.now - oldest) >= 60:
            return []
        return [reasons.RATE_LIMIT.failed(f"{limit} payments were made in the last minute")]


def _extra(micros: int, earlier: Purchase | None, scope: Scope, now: float) -> int:
    """How much more `scope` counts once a signature for `micros` exists."""
    if earlier is None or earlier.state == "lapsed":
        return micros
    if earlier.corroborated:
        return 0  # The nonce is used.
    in_scope = scope.by == "all" or getattr(earlier, scope.by) == scope.value
    in_window = not scope.span or earlier.expires_at > now - scope.span
    return max(micros, earlier.micros) - (earlier.micros if in_scope and in_window else 0)
