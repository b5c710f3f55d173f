"""How much of each budget is used."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from guard402.model.json_form import JsonForm
from guard402.model.limits import DAY
from guard402.model.money import cap_micros, to_decimal
from guard402.model.request import describe_request
from guard402.policy import budgets
from guard402.policy.agents import StoredAgent
from guard402.policy.budgets import FOR_GOOD, Budget, Scope
from guard402.policy.settings import Policy, host_policy
from guard402.purchase.payment import Payment, is_open_ceiling
from guard402.store.ledger import SqlLedger
from guard402.store.tallies import Used

_NOTHING = Decimal("0.00")


@dataclass(frozen=True, slots=True)
class BudgetUsage(JsonForm):
    """How much of one budget is used. Amounts are in dollars.

    Attributes:
        name: Which budget this is, such as "day".
        testnet: Whether it counts test money, which is kept apart from real money.
        limit: The cap, or None if there is none.
        spent: `settled` plus `at_risk`.
        settled: What is known to have been paid.
        at_risk: What was signed, but is not known to have settled. It includes `open_ceilings`.
        remaining: What may still be spent, or None if there is no cap.
        kept: False under `check_only`, where nothing keeps the limit: another client pays, and
            what it pays is not counted.
        open_ceilings: The ceilings of metered calls whose charge two RPCs have yet to show. They
            are at risk even with a receipt, since most of a ceiling may never be paid.
    """

    name: str
    testnet: bool
    limit: Decimal | None
    spent: Decimal
    settled: Decimal
    at_risk: Decimal
    remaining: Decimal | None
    kept: bool = True
    open_ceilings: Decimal = _NOTHING


class Totals:
    """Adds up payments as they stream past, for real money and for testnets apart."""

    def __init__(self) -> None:
        self._micros: Counter[tuple[bool, str]] = Counter()

    def counting(self, payments: Iterable[Payment]) -> Iterator[Payment]:
        for payment in payments:
            standing = "ceiling" if is_open_ceiling(payment) else payment.state
            self._micros[payment.testnet, standing] += cap_micros(payment.usd)
            yield payment

    def has(self, testnet: bool) -> bool:
        return any(key[0] == testnet for key in self._micros)

    def settled_and_at_risk(self, testnet: bool) -> tuple[Decimal, Decimal]:
        at_risk = self._micros[testnet, "exposed"] + self._micros[testnet, "ceiling"]
        return to_decimal(self._micros[testnet, "settled"]), to_decimal(at_risk)

    def open_ceilings(self, testnet: bool) -> Decimal:
        return to_decimal(self._micros[testnet, "ceiling"])


def real_spend(payment: Payment) -> Decimal:
    """What it adds to the real money that is settled or at risk."""
    return _NOTHING if payment.testnet or payment.state == "lapsed" else payment.usd


def usage(
    ledger: SqlLedger, policy: Policy, agent: str | None, run: str | None
) -> list[BudgetUsage]:
    """Returns a row for the agent, the day, the run and each cap, less unused testnet rows."""
    real, test = (_usage(ledger, policy, agent, run, testnet) for testnet in (False, True))
    return real + [row for row in test if row.spent]


def agent_usage(ledger: SqlLedger, policy: Policy, agent: StoredAgent) -> list[BudgetUsage]:
    """Returns the rows of `usage` for the agent's own caps on real money."""
    return _rows(ledger, policy, {}, budgets.agent_budgets(policy, agent, testnet=False))


def _usage(
    ledger: SqlLedger, policy: Policy, agent: str | None, run: str | None, testnet: bool
) -> list[BudgetUsage]:
    day = Scope("all", "", DAY, testnet)
    names: dict[Scope, str] = {}
    capped: list[Budget] = budgets.overall_budgets(policy, testnet)
    if agent is not None:
        own = budgets.agent_budgets(policy, ledger.agents.get(agent), testnet)
        names[Scope("agent", agent, DAY, testnet)] = budgets.agent_budget_name(agent)
        names |= {budget.scope: budget.name for budget in own}
        capped += own
    names[day] = "day"
    if run is not None:
        names[Scope("run", run, FOR_GOOD, testnet)] = budgets.run_name(run)
        capped += budgets.run_budget(policy, ledger.controls.run_budget(run), run, testnet)
    return _rows(ledger, policy, names, capped) + list(_host_rows(ledger, policy, day))


def _host_rows(ledger: SqlLedger, policy: Policy, day: Scope) -> Iterator[BudgetUsage]:
    if policy.per_host is None and all(host.per_day is None for host in policy.hosts.values()):
        return
    for url, used in ledger.tallies.used_by_hosts(day, policy.max_validity).items():
        request = describe_request("GET", url)
        own_cap = host_policy(policy, request).per_day
        for budget in budgets.host_budget(policy, own_cap, request.host, day.testnet):
            yield _row(budget.name, day.testnet, budget.micros, used)


def _rows(
    ledger: SqlLedger, policy: Policy, names: dict[Scope, str], capped: list[Budget]
) -> list[BudgetUsage]:
    names = names | {budget.scope: budget.name for budget in capped}
    limits = {budget.scope: budget.micros for budget in capped}
    return [
        _row(
            name, scope.testnet, limits.get(scope), ledger.tallies.used(scope, policy.max_validity)
        )
        for scope, name in names.items()
    ]


def _row(name: str, testnet: bool, limit: int | None, used: Used) -> BudgetUsage:
    spent = used.spent
    at_risk = min(used.at_risk, spent)
    ceilings = min(used.open_ceilings, at_risk)
    return BudgetUsage(
        name=name,
        testnet=testnet,
        limit=None if limit is None else to_decimal(limit),
        spent=to_decimal(spent),
        settled=to_decimal(spent - at_risk),
        at_risk=to_decimal(at_risk),
        remaining=None if limit is None else to_decimal(max(limit - spent, 0)),
        open_ceilings=to_decimal(ceilings),
    )
