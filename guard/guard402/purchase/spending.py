"""Holds a payment to the budgets: first on a snapshot, and again as it is committed."""

from dataclasses import dataclass, field
from decimal import Decimal

from guard402.model import limits, reasons
from guard402.model.chain_evidence import MIN_SOURCES
from guard402.model.findings import Finding
from guard402.model.money import cap_micros, format_dollars, format_price, to_decimal
from guard402.policy import budgets
from guard402.policy.agents import StoredAgent
from guard402.policy.budgets import FOR_GOOD, Budget, Scope
from guard402.policy.screening import Quote
from guard402.policy.settings import HostPolicy, Policy, advising
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import VERDICT_DUE_SECONDS, Purchase
from guard402.purchase.ports import Attribution, Chain


@dataclass(slots=True)
class BudgetCheck:
    """Whether a payment fits, and what must still hold when it is committed."""

    stops: list[Finding] = field(default_factory=list)
    full: list[Scope] = field(default_factory=list)  # the budgets that the chain might free
    stops_by_ceilings: int = 0  # how many of `stops` would go if open ceilings came to nothing
    warnings: list[Finding] = field(default_factory=list)  # due once the payment is committed
    most_spent: list[tuple[Scope, int]] = field(default_factory=list)  # with the payment counted
    most_failed: list[tuple[Scope, int]] = field(default_factory=list)
    run_budgets: dict[str, int | None] = field(default_factory=dict)
    rate: int | None = None

    def require_before(self, ledger: Ledger) -> None:
        """The conditions that do not count the payment itself."""
        if self.rate:
            ledger.payments.require_under_rate(self.rate)
        for run, micros in self.run_budgets.items():
            ledger.controls.require_run_budget(run, micros)
        for scope, micros in self.most_failed:
            ledger.tallies.require_failed_at_most(scope, micros)

    def require_after(self, ledger: Ledger) -> None:
        for scope, micros in self.most_spent:
            ledger.tallies.require_at_most(scope, micros)


@dataclass(frozen=True, slots=True)
class Spending:
    policy: Policy
    host: str
    host_policy: HostPolicy
    attribution: Attribution
    chain: Chain

    def check(
        self, ledger: Ledger, quote: Quote, earlier: Purchase | None, agent: StoredAgent | None
    ) -> BudgetCheck:
        """Whether one more signature fits, for a new purchase or for the `earlier` one."""
        check = BudgetCheck(rate=None if earlier else self.policy.payments_per_minute)
        if check.rate and ledger.payments.is_at_rate(check.rate):
            message = f"{check.rate} payments were made in the last minute"
            check.stops.append(reasons.RATE_LIMIT.failed(message))
        # A purchase stays booked to the run that began it, whichever run retries it.
        for run in filter(None, (self.attribution.run, earlier and earlier.run)):
            check.run_budgets[run] = ledger.controls.run_budget(run)
        own = budgets.agent_budgets(self.policy, agent, quote.asset.testnet) if agent else []
        for budget in own + self._budgets(ledger, quote.asset.testnet, check.run_budgets):
            extra = _extra(quote.micros, earlier, budget.scope, ledger.now)
            self._check_budget(ledger, budget, extra, quote.option.is_metered, check)
        if self.policy.undelivered_per_host is not None:
            scope = Scope("host", self.host, limits.DAY, quote.asset.testnet)
            extra = _extra(quote.micros, earlier, scope, ledger.now)
            self._check_undelivered(ledger, scope, self.policy.undelivered_per_host, extra, check)
        check.stops = [advising(self.policy, stop) for stop in check.stops]
        return check

    def _budgets(self, ledger: Ledger, testnet: bool, runs: dict[str, int | None]) -> list[Budget]:
        found = [
            *budgets.overall_budgets(self.policy, testnet),
            *budgets.host_budget(self.policy, self.host_policy.per_day, self.host, testnet),
            *(budget for budget in self.attribution.budgets if budget.scope.testnet == testnet),
        ]
        for run, own in runs.items():
            # Asked before its budget is known, so that both come in one round trip.
            ledger.tallies.at_most(Scope("run", run, FOR_GOOD, testnet))
            found += budgets.run_budget(self.policy, own, run, testnet)
        return found

    def _check_budget(
        self, ledger: Ledger, budget: Budget, extra: int, is_metered: bool, check: BudgetCheck
    ) -> None:
        scope, low = budget.scope, budgets.warning_line(budget)
        counted = rough = ledger.tallies.at_most(scope)
        if counted is None or counted + extra >= low:
            counted = ledger.tallies.spent(scope)
            if counted != rough:
                ledger.tallies.refresh(scope)
        misdated = self._misdated(ledger, scope) if counted + extra > budget.micros else 0
        spent = counted - misdated
        if extra and spent + extra > budget.micros:
            at_risk = min(ledger.tallies.at_risk(scope), spent)
            price = format_price(to_decimal(extra), is_metered)
            ceilings = self._ceilings(ledger, scope)
            check.stops.append(budgets.shortfall(budget, spent, price, at_risk, ceilings))
            check.stops_by_ceilings += (
                spent - self._may_drop(ledger, scope) + extra <= budget.micros
            )
            check.full.append(scope)
        if spent < low <= spent + extra:
            with_this = self._ceilings(ledger, scope).micros + (extra if is_metered else 0)
            check.warnings.append(budgets.low_warning(budget, spent + extra, with_this))
        # Other payments may come first, so long as they do not change who crosses the warning line.
        most = budget.micros if spent >= low else low - 1 + (extra if spent + extra >= low else 0)
        check.most_spent.append((scope, max(min(most, budget.micros), spent + extra) + misdated))

    def _ceilings(self, ledger: Ledger, scope: Scope) -> budgets.Ceilings:
        micros = ledger.tallies.ceilings_by_network(scope)
        lacking = sorted(network for network in micros if self.chain.sources(network) < MIN_SOURCES)
        return budgets.Ceilings(sum(micros.values()), lacking)

    def _may_drop(self, ledger: Ledger, scope: Scope) -> int:
        """The ceilings that are worth waiting for."""
        fresh = ledger.tallies.ceilings_by_network(scope, ledger.now - VERDICT_DUE_SECONDS)
        return sum(
            fresh[network] for network in fresh if self.chain.sources(network) >= MIN_SOURCES
        )

    def _check_undelivered(
        self, ledger: Ledger, scope: Scope, dollars: Decimal, extra: int, check: BudgetCheck
    ) -> None:
        if not extra:
            return
        # A seller that has failed nothing is never blocked, even if one price is over the cap.
        cap, failed = cap_micros(dollars), ledger.tallies.failed(scope)
        most = max(cap - extra, 0)
        misdated = self._misdated(ledger, scope, only_failed=True) if failed > most else 0
        if failed - misdated > most:
            message = (
                f"it has failed to deliver {format_dollars(failed - misdated)} of purchases in a "
                f"day, which leaves no room for {format_dollars(extra)} under {format_dollars(cap)}"
            )
            check.stops.append(reasons.UNDELIVERED.failed(message))
            check.full.append(scope)
        check.most_failed.append((scope, most + misdated))

    def _misdated(self, ledger: Ledger, scope: Scope, *, only_failed: bool = False) -> int:
        ledger.tallies.note_misdated()
        return ledger.tallies.misdated(scope, self.policy.max_validity, only_failed=only_failed)


def _extra(micros: int, earlier: Purchase | None, scope: Scope, now: float) -> int:
    """How much more `scope` counts once a signature for `micros` exists."""
    if earlier is None or earlier.state == "lapsed":
        return micros
    if earlier.corroborated:
        return 0  # The nonce is used.
    in_scope = scope.by == "all" or getattr(earlier, scope.by) == scope.value
    in_window = not scope.span or earlier.expires_at > now - scope.span
    return max(micros, earlier.micros) - (earlier.micros if in_scope and in_window else 0)
