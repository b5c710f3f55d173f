"""The cumulative caps that a payment must fit under."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from guard402.model import limits, reasons
from guard402.model.findings import Finding
from guard402.model.labels import run_id_of
from guard402.model.money import cap_micros, format_dollars
from guard402.model.networks import network_name
from guard402.policy.agents import StoredAgent, agent_setting
from guard402.policy.settings import Policy

HOUR = 3600
MONTH = 30 * limits.DAY
FOR_GOOD = 0
ALERT_PERCENT = 80
CUMULATIVE_SETTINGS = (
    *("per_hour", "per_day", "per_month", "per_agent", "per_run", "per_host"),
    *("undelivered_per_host", "payments_per_minute"),
)


class Scope(NamedTuple):
    """Which payments count together."""

    by: Literal["all", "host", "agent", "run", "kind"]
    value: str
    span: int  # of the rolling window, in seconds
    testnet: bool


@dataclass(frozen=True, slots=True)
class Budget:
    name: str
    setting: str  # what to raise
    scope: Scope
    micros: int


def overall_budgets(policy: Policy, testnet: bool) -> list[Budget]:
    return [
        *_budget("hour", "policy.per_hour", Scope("all", "", HOUR, testnet), policy.per_hour),
        *_budget("day", "policy.per_day", Scope("all", "", limits.DAY, testnet), policy.per_day),
        *_budget("month", "policy.per_month", Scope("all", "", MONTH, testnet), policy.per_month),
    ]


def agent_budget_name(agent: str, period: str = "day") -> str:
    return f"{period} of agent {agent}"


def agent_budgets(policy: Policy, agent: StoredAgent, testnet: bool) -> list[Budget]:
    """`per_agent` is a ceiling, so an agent's own `per_day` can only lower it."""
    found = []
    for period, span in (("hour", HOUR), ("day", limits.DAY), ("month", MONTH)):
        name = agent_budget_name(agent.name, period)
        scope = Scope("agent", agent.name, span, testnet)
        caps = _budget(name, "policy.per_agent", scope, policy.per_agent) if period == "day" else []
        if (own := getattr(agent.limits, f"per_{period}")) is not None:
            caps += _budget(name, agent_setting(agent.name, f"per_{period}"), scope, own)
        found += _lowest(caps)
    return found


def host_budget(policy: Policy, own_cap: Decimal | None, host: str, testnet: bool) -> list[Budget]:
    scope = Scope("host", host, limits.DAY, testnet)
    if own_cap is not None:
        return _budget(f"host {host}", f'policy.hosts."{host}".per_day', scope, own_cap)
    return _budget(f"host {host}", "policy.per_host", scope, policy.per_host)


def run_name(run: str) -> str:
    return f"run {run_id_of(run)}"


def run_budget(policy: Policy, own_micros: int | None, run: str, testnet: bool) -> list[Budget]:
    """`per_run` is a ceiling, since an agent may choose its own runs' budgets."""
    name, scope = run_name(run), Scope("run", run, FOR_GOOD, testnet)
    budgets = _budget(name, "policy.per_run", scope, policy.per_run)
    if own_micros is not None:
        budgets.append(
            Budget(name, "the run's --budget, or its budget= in Python", scope, own_micros)
        )
    return _lowest(budgets)


def _lowest(budgets: list[Budget]) -> list[Budget]:
    return sorted(budgets, key=lambda budget: budget.micros)[:1]


def fee_budget(micros: int, setting: str, testnet: bool) -> Budget:
    return Budget("fees", setting, Scope("kind", "fee", limits.DAY, testnet), micros)


def _budget(name: str, setting: str, scope: Scope, cap: Decimal | None) -> list[Budget]:
    return [] if cap is None else [Budget(name, setting, scope, cap_micros(cap))]


class Ceilings(NamedTuple):
    """What a budget counts for metered calls whose charge is not known yet."""

    micros: int
    lacking_rpcs: list[str]  # the networks among theirs on which nothing can lower them


def shortfall(budget: Budget, spent: int, price: str, at_risk: int, ceilings: Ceilings) -> Finding:
    """`at_risk` includes the ceilings."""
    fix = f"Raise {budget.setting}" + (
        ", or wait for earlier payments to leave its window." if budget.scope.span else "."
    )
    if (exposed := at_risk - ceilings.micros) > 0:
        fix += (
            f" {format_dollars(exposed)} of it is at risk: signed, but not known to have settled."
            " Once those payments expire, two RPCs (the `rpc` setting) can show which were never"
            " cashed, and that frees them: guard402 status"
        )
    if ceilings.micros:
        fix = f"{_how_to_lower(ceilings)}\n{fix}"
    message = f"{_usage(budget, spent, ceilings.micros)}, which leaves no room for {price}"
    return reasons.BUDGET.failed(message, fix)


def _how_to_lower(ceilings: Ceilings) -> str:
    if networks := " and ".join(map(network_name, ceilings.lacking_rpcs)):
        return (
            f"It takes two RPCs to lower a ceiling to its charge, and the `rpc` setting has fewer"
            f" for {networks}. Name two there, and then run: guard402 status"
        )
    return (
        "A ceiling drops to its charge when two RPCs show that. If nothing was charged, it is freed"
        " after its signature expires. To see what they show: guard402 status"
    )


def warning_line(budget: Budget) -> int:
    """The least spending at which the budget counts as low."""
    return -(-budget.micros * ALERT_PERCENT // 100)


def low_warning(budget: Budget, spent: int, ceilings: int) -> Finding:
    if not ceilings:
        return reasons.BUDGET_LOW.failed(_usage(budget, spent, 0))
    # Ceilings may cross the line with each call. With no amount in it, the alert is seen to repeat.
    message = f"with ceilings of metered calls, {ALERT_PERCENT}% of {_named(budget)} is taken"
    return reasons.BUDGET_LOW.failed(message)


def _usage(budget: Budget, spent: int, ceilings: int) -> str:
    used = "spent"
    if ceilings:
        used = f"taken, {format_dollars(min(ceilings, spent))} of it by ceilings of metered calls"
    return f"{format_dollars(spent)} of {_named(budget)} is {used}"


def _named(budget: Budget) -> str:
    kind = "testnet budget" if budget.scope.testnet else "budget"
    return f"the {format_dollars(budget.micros)} {kind} for the {budget.name}"
